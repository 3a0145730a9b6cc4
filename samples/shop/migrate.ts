// Run once for each deploy, before the web host and the worker.
import { dataSource } from './database.js';

async function main(): Promise<void> {
  await dataSource.initialize();
  const applied = await dataSource.runMigrations().finally(() => dataSource.destroy());
  console.log(`applied ${applied.length} migrations on ${dataSource.options.type}`);
}

void main();

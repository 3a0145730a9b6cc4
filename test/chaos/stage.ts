// Builds and takes down all that a run needs: the server, the tables, the proxies and the processes.
import path from 'node:path';
import { build } from 'esbuild';
import { DataSource } from 'typeorm';
import { createMessaging, type Messaging } from 'typeorm-outbox';
import { startProxy, type DatabaseProxy } from '../support/proxy';
import { Child, type Build, type ChildOptions } from './child';
import { optionsOf } from './contracts';
import { directOn, type Database } from './databases';
import type { Scene } from './faults';

const PREFETCHES = [0, 20, 200];
export const PRODUCERS = 2;

export interface Stage extends Scene {
  dataSource: DataSource;
  messaging: Messaging;
  /** The `dataSource` goes through it, and so can follow a failover. */
  proxy: DatabaseProxy;
  onCleanup(cleanup: () => Promise<unknown>): void;
}

export interface StageOptions extends Pick<
  ChildOptions,
  'seed' | 'folder' | 'epochSize' | 'keepForMs' | 'onViolation'
> {
  database: Database;
  /** The last release makes the tables and runs every process. */
  beginsWithRelease: boolean;
  onCleanup: Stage['onCleanup'];
}

/** One file for each program, so that a restart takes a fraction of a second. */
async function bundle(folder: string, code: Build, library: string): Promise<void> {
  await build({
    entryPoints: ['worker', 'producer'].map((name) => path.join(__dirname, `${name}.ts`)),
    outdir: path.join(folder, code),
    bundle: true,
    platform: 'node',
    // Bundled from source, our imports resolve to the ES modules of dependencies, which expect these two.
    define: { 'import.meta.url': '__filename' },
    alias: { 'typeorm/util/ImportUtils': 'typeorm/util/ImportUtils.js', 'typeorm-outbox': library },
    external: ['pg-native', 'mssql', 'expo-sqlite', 'react-native-sqlite-storage'],
    logLevel: 'error',
  });
}

export async function setStage({ database, beginsWithRelease, onCleanup, ...shared }: StageOptions): Promise<Stage> {
  // Importing this builds the release.
  const release = beginsWithRelease ? await import('../support/release.js') : undefined;
  await bundle(shared.folder, 'today', path.join(__dirname, '../../lib/index.ts'));
  if (release) await bundle(shared.folder, 'release', path.join(release.releaseFolder, 'dist/index.js'));
  const server = await database.start();
  onCleanup(() => server.stop());
  const proxy = await startProxy(server.url);
  onCleanup(() => proxy.close());
  const dataSource = await new DataSource(optionsOf(proxy.url)).initialize();
  onCleanup(() => dataSource.destroy());
  const messaging = createMessaging({ dataSource });
  await (release?.loadRelease().createMessaging({ dataSource }) ?? messaging).migrate();
  const direct = directOn(dataSource);
  for (const statement of database.setUp) await direct(statement);

  const cast = async (program: ChildOptions['program'], number: number, prefetch = 0): Promise<Child> => {
    const name = `${program}${number + 1}`;
    const proxy = await startProxy(server.url);
    const url = await database.admit(direct, proxy.url, name);
    const child = new Child({ ...shared, name, prefetch, program, proxy, url }, release ? 'release' : 'today');
    onCleanup(() => child.dismiss().then(() => proxy.close()));
    if (program === 'producer') await direct('INSERT INTO producer (name) VALUES ($1)', [name]);
    await child.start();
    return child;
  };
  const [workers, producers] = await Promise.all([
    Promise.all(PREFETCHES.map((prefetch, number) => cast('worker', number, prefetch))),
    Promise.all(Array.from({ length: PRODUCERS }, (_, number) => cast('producer', number))),
  ]);
  return { database, server, direct, dataSource, messaging, proxy, workers, producers, onCleanup };
}

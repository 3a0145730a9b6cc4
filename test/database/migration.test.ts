import type { QueryRunner } from 'typeorm';
import { defineMessage, handler, messagingMigration } from 'typeorm-outbox';
import { dialect } from '../support/database';
import { uniqueName, useHarness } from '../support/harness';

const harness = useHarness();
const Task = defineMessage('task');
const handlers = [handler(Task, () => undefined)];

async function runMigrations(schema: string, ...others: (new () => unknown)[]) {
  const migrations = [...others, messagingMigration({ to: 1, schema })];
  return (await harness.connect({ migrations, migrationsTableName: uniqueName() })).runMigrations();
}

test('ten instances migrate an empty database at once, and each step runs once', async () => {
  const schema = uniqueName();
  await Promise.all(Array.from({ length: 10 }, () => harness.host({ schema }).migrate()));
  expect(await harness.dataSource.query(`SELECT version FROM "${schema}".schema_version`)).toEqual([{ version: 1 }]);
});

test('start() creates no tables, and names the fix, after which it works', async () => {
  const schema = uniqueName();
  const worker = harness.host({ schema, handlers, consumers: { default: {} } });
  await expect(worker.start()).rejects.toThrow(new RegExp(`'${schema}'.*migrate\\(\\).*messagingMigration`));
  await runMigrations(schema);
  const id = await worker.queue('autocommit').enqueue(Task, 1);
  await worker.drain();
  expect(await worker.admin.get(id)).toMatchObject({ state: 'Succeeded' });
});

test("a failing migration of the application's rolls ours back too", async () => {
  const schema = uniqueName();
  const log = jest.spyOn(console, 'log').mockImplementation();
  harness.onCleanup(() => log.mockRestore());
  class Broken1700000000000 {
    up = (runner: QueryRunner) => runner.query(`SELECT 1 FROM "${schema}".message`).then(() => this.down());
    down = () => Promise.reject(new Error('after ours'));
  }
  await expect(runMigrations(schema, Broken1700000000000)).rejects.toThrow('after ours');
  await expect(harness.host({ schema }).start()).rejects.toThrow('does not hold the tables');
});

test('a newer schema is accepted, and left as it is', async () => {
  const versions = harness.table('schema_version');
  const steps =
    dialect === 'mssql'
      ? [`DROP VIEW ${versions}`, `CREATE VIEW ${versions} AS SELECT 99 AS version`]
      : [`INSERT INTO ${versions} (version) VALUES (99)`];
  for (const step of steps) await harness.dataSource.query(step);
  const worker = await harness.worker(handlers);
  await worker.migrate();
  await harness.reaches(await worker.queue('autocommit').enqueue(Task, 1), 'Succeeded');
  const stored = await harness.dataSource.query(`SELECT version FROM ${versions} ORDER BY version`);
  expect(stored).toEqual((dialect === 'mssql' ? [99] : [1, 99]).map((version) => ({ version })));
});

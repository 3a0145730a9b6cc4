import * as mysql2 from 'mysql2';
import { defineMessage, handler } from 'typeorm-outbox';
import type { Overrides } from '../support/database';
import { useHarness } from '../support/harness';

const t = useHarness();
const Task = defineMessage('task');

async function migrateAndRun(options: Overrides) {
  const dataSource = await t.connect(options);
  const host = t.host({ dataSource, consumers: { default: {} }, handlers: [handler(Task, () => {})] });
  await host.migrate();
  const id = await host.queue('autocommit').enqueue(Task, undefined);
  await host.drain();
  expect({ state: (await t.get(id))!.state, logs: host.logs }).toEqual({ state: 'Succeeded', logs: [] });
  return dataSource;
}

test.each([{ flags: ['-MULTI_STATEMENTS'] }, { extra: { flags: '-found_rows, -multi_statements' } }])(
  "with %j a host works, and the application's connections still take one statement",
  async (options) => {
    const dataSource = await migrateAndRun(options);
    await expect(dataSource.query('DO 0; DO 0')).rejects.toThrow('syntax');
  },
);

test('mysql2 is not given the option resetOnRelease, of which it warns before 3.22', async () => {
  const given = new Set<string>();
  const createPool = (options: mysql2.PoolOptions) => {
    for (const name of Object.keys(options)) given.add(name);
    return mysql2.createPool(options);
  };
  await migrateAndRun({ driver: { ...mysql2, createPool } });
  expect(given).toContain('multipleStatements');
  expect(given).not.toContain('resetOnRelease');
});

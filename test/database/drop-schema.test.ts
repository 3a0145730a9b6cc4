import { defineMessage, handler, messagingMigration, schemaSql } from 'typeorm-outbox';
import { createTestKit } from 'typeorm-outbox/testing';
import * as mssql from '../launcher/mssql';
import * as mysql from '../launcher/mysql';
import * as postgres from '../launcher/postgres';
import { applySql } from '../support/catalog';
import { dialect, type Overrides } from '../support/database';
import { useHarness } from '../support/harness';

// TypeORM's dropSchema empties the default schema, and on SQL Server every schema, so each test has its own database.
const harness = useHarness();
const schema = dialect === 'mssql' ? 'dbo' : 'public';
const Task = defineMessage('task');
let url: string;

beforeEach(async () => {
  const scratch = await { postgres, mssql, mysql }[dialect].createScratchDatabase(process.env.DATABASE_URL);
  url = scratch.url;
  harness.onCleanup(scratch.drop);
});

/** What a test suite does as it starts. */
async function nextRun(options: Overrides = {}) {
  const dataSource = await harness.connect({ url, dropSchema: true, ...options });
  const host = harness.host({ dataSource, schema, handlers: [handler(Task, () => {})], consumers: { default: {} } });
  return { dataSource, host };
}

const WAYS: Record<string, () => ReturnType<typeof nextRun>> = {
  'migrate()': async () => {
    const run = await nextRun();
    await run.host.migrate();
    return run;
  },
  'messagingMigration({ to: 3 })': () =>
    nextRun({ migrationsRun: true, migrations: [messagingMigration({ to: 3, schema })] }),
  'schemaSql()': async () => {
    const run = await nextRun();
    await applySql(run.dataSource, schemaSql({ database: dialect, schema }));
    return run;
  },
};

test.each(Object.keys(WAYS))('after dropSchema, %s installs again, with the real clock', async (way) => {
  await createTestKit((await WAYS[way]!()).host).reset({ now: '2090-01-01T00:00:00Z' });

  const { host } = await WAYS[way]!();
  const id = await host.queue('autocommit').enqueue(Task, 1, { orderingKey: 'k' });
  await host.drain();
  const message = await host.admin.get(id);
  expect(message).toMatchObject({ state: 'Succeeded' });
  expect(message!.createdAt.getUTCFullYear()).toBeLessThan(2090);
});

const createFunction = (name: string, parameter = '') =>
  dialect === 'mssql'
    ? `CREATE FUNCTION [dbo].[${name}](${parameter && `@${parameter}`}) RETURNS int AS BEGIN RETURN 7; END;`
    : `CREATE FUNCTION public.${name}(${parameter}) RETURNS integer LANGUAGE sql AS 'SELECT 7'`;

/** On MySQL the schema is only a prefix, and test/mysql has what may be in the way there. */
const testInSchema = dialect === 'mysql' ? test.skip : test;

testInSchema("the application's functions beside the leftovers stay, even with a name like ours", async () => {
  const first = await WAYS['migrate()']!();
  await first.dataSource.query(createFunction('cancel', 'n int'));
  const { dataSource } = await WAYS['migrate()']!();
  expect(await dataSource.query(`SELECT ${schema}.cancel(1) AS n`)).toEqual([{ n: 7 }]);
});

testInSchema(
  "an application's function that is in the way of a first install stays, and the install fails",
  async () => {
    const { dataSource, host } = await nextRun();
    await dataSource.query(createFunction('now'));
    await expect(host.migrate()).rejects.toThrow(/now/);
    expect(await dataSource.query(`SELECT ${schema}.now() AS n`)).toEqual([{ n: 7 }]);
  },
);

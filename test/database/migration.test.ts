import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { QueryRunner } from 'typeorm';
import { defineMessage, handler, messagingMigration, schemaSql } from 'typeorm-outbox';
import { createTestKit } from 'typeorm-outbox/testing';
import { applySql, catalogOf, versionOf } from '../support/catalog';
import { dialect, nameIn, testTransactionalDdl, type Overrides } from '../support/database';
import { uniqueName, useHarness } from '../support/harness';
import { loadRelease } from '../support/release';
import { installVersion, OLDER_VERSIONS, release, releasedHost } from '../support/release-hosts';
import { onBabelfish } from '../support/sql-server';

const harness = useHarness();
const createReleasedKit = loadRelease('testing').createTestKit;
const Task = defineMessage('task');
const handlers = [handler(Task, () => undefined)];

async function migrateTo(
  schema: string,
  versions: number[],
  options: Overrides = {},
  ...others: (new () => unknown)[]
) {
  const migrations = [...others, ...versions.map((to) => messagingMigration({ to, schema }))];
  return (await harness.connect({ migrations, migrationsTableName: uniqueName(), ...options })).runMigrations();
}

const atVersion = (version: number) => installVersion(harness.dataSource, version);

/** Today's code refuses an older schema, so the last release writes what waits in one. */
const enqueueAsReleased = (schema: string, scope: QueryRunner | 'autocommit' = 'autocommit') =>
  releasedHost(harness, { schema }).queue(scope).enqueue(release.defineMessage('task'), 1, { orderingKey: 'k' });

async function versionsOf(schema: string) {
  const rows = await harness.dataSource.query(
    `SELECT version FROM ${nameIn(schema, 'schema_version')} ORDER BY version`,
  );
  return rows.map(({ version }) => version);
}

function silenceTypeorm() {
  const log = jest.spyOn(console, 'log').mockImplementation();
  harness.onCleanup(() => log.mockRestore());
}

test('ten instances migrate an empty database at once, and each step runs once', async () => {
  const schema = uniqueName();
  await Promise.all(Array.from({ length: 10 }, () => harness.host({ schema }).migrate()));
  expect(await versionsOf(schema)).toEqual({ postgres: [1, 2, 3], mssql: [3], mysql: [2, 3] }[dialect]);
});

test('start() creates no tables, and names the fix, after which it works', async () => {
  const schema = uniqueName();
  const worker = harness.host({ schema, handlers, consumers: { default: {} } });
  await expect(worker.start()).rejects.toThrow(new RegExp(`'${schema}'.*migrate\\(\\).*messagingMigration`));
  await migrateTo(schema, [3]);
  const id = await worker.queue('autocommit').enqueue(Task, 1);
  await worker.drain();
  expect(await worker.admin.get(id)).toMatchObject({ state: 'Succeeded' });
});

testTransactionalDdl("a failing migration of the application's rolls our install back too", async () => {
  const schema = uniqueName();
  silenceTypeorm();
  class Broken1700000000000 {
    up = (runner: QueryRunner) => runner.query(`SELECT 1 FROM "${schema}".message`).then(() => this.down());
    down = () => Promise.reject(new Error('after ours'));
  }
  await expect(migrateTo(schema, [1, 2, 3], {}, Broken1700000000000)).rejects.toThrow('after ours');
  await expect(harness.host({ schema }).start()).rejects.toThrow('does not hold the tables');
});

test('a newer schema is accepted, and left as it is', async () => {
  const schema = uniqueName();
  await harness.host({ schema }).migrate();
  const versions = nameIn(schema, 'schema_version');
  const steps =
    dialect === 'mssql'
      ? [`DROP VIEW ${versions}`, `CREATE VIEW ${versions} AS SELECT 99 AS version`]
      : [`INSERT INTO ${versions} (version) VALUES (99)`];
  for (const step of steps) await harness.dataSource.query(step);
  const worker = await harness.worker(handlers, { schema });
  await worker.migrate();
  const id = await worker.queue('autocommit').enqueue(Task, 1);
  await worker.drain();
  expect(await worker.admin.get(id)).toMatchObject({ state: 'Succeeded' });
  expect(await versionsOf(schema)).toEqual({ postgres: [1, 2, 3, 99], mssql: [99], mysql: [2, 3, 99] }[dialect]);
});

const cli = async (...args: string[]) =>
  (await promisify(execFile)(process.execPath, ['--import', 'tsx', 'lib/cli/bin.ts', ...args])).stdout;

describe('version 3 is the same as a fresh install', () => {
  async function expectCurrent(schema: string) {
    expect(await versionOf(harness.dataSource, schema)).toBe(3);
    expect(await catalogOf(harness.dataSource, schema)).toEqual(await catalogOf(harness.dataSource, harness.schema));
  }

  const UPGRADES: Record<string, (schema: string, from: number) => Promise<unknown>> = {
    'migrate()': (schema) => harness.host({ schema }).migrate(),
    'ten calls of migrate() at once': (schema) =>
      Promise.all(Array.from({ length: 10 }, () => harness.host({ schema }).migrate())),
    'messagingMigration({ to: 3 })': (schema) => migrateTo(schema, [3]),
    'all migrations, of which the first finds nothing to do': (schema) => migrateTo(schema, [1, 2, 3]),
    'all migrations, with a pool of one': (schema) => migrateTo(schema, [1, 2, 3], { poolSize: 1 }),
    'the migration outside a transaction': async (schema) => {
      const migrations = [messagingMigration({ to: 3, schema })];
      const dataSource = await harness.connect({ migrations, migrationsTableName: uniqueName(), poolSize: 1 });
      await dataSource.runMigrations({ transaction: 'none' });
    },
    'schemaSql({ from, to: 3 })': (schema, from) =>
      applySql(harness.dataSource, schemaSql({ database: dialect, schema, from, to: 3 })),
    'the command migrate': (schema) => cli('--schema', schema, 'migrate'),
    'the SQL of the command schema': async (schema, from) =>
      applySql(harness.dataSource, await cli('--schema', schema, 'schema', '--from', String(from))),
  };

  const cases = OLDER_VERSIONS.flatMap((from) => Object.keys(UPGRADES).map((way) => [from, way] as const));

  test.each(cases)('from version %i by %s, and a waiting message runs', async (from, way) => {
    const schema = await atVersion(from);
    const worker = harness.host({ schema, handlers, consumers: { default: {} } });
    const id = await enqueueAsReleased(schema);
    await UPGRADES[way]!(schema, from);
    await expectCurrent(schema);
    await worker.drain();
    expect(await worker.admin.get(id)).toMatchObject({ state: 'Succeeded' });
  });

  test.each([[[3]], [[2, 3]], [[1, 2, 3]]])('from nothing by the migrations %j', async (versions) => {
    const schema = uniqueName();
    await migrateTo(schema, versions);
    await expectCurrent(schema);
  });

  test('from nothing by schemaSql()', async () => {
    const schema = uniqueName();
    await applySql(harness.dataSource, schemaSql({ database: dialect, schema }));
    await expectCurrent(schema);
  });
});

test.each(OLDER_VERSIONS)(
  "an upgrade from version %i keeps no lock through the application's later migrations, and outlasts their failure",
  async (from) => {
    const schema = await atVersion(from);
    const other = harness.host({ schema, dataSource: await harness.connect(), handlers, consumers: { default: {} } });
    silenceTypeorm();
    class Later1700000000000 {
      async up() {
        const id = await other.queue('autocommit').enqueue(Task, 1);
        await other.drain();
        throw new Error(`meanwhile ${(await other.admin.get(id))?.state}`);
      }
    }
    await expect(migrateTo(schema, [1, 2, 3], {}, Later1700000000000)).rejects.toThrow('meanwhile Succeeded');
    expect(await versionOf(harness.dataSource, schema)).toBe(3);
  },
);

test.each(OLDER_VERSIONS)(
  'after an upgrade from version %i, later migrations have their own lock timeout',
  async (from) => {
    const schema = await atVersion(from);
    const setting = {
      postgres: `current_setting('lock_timeout')`,
      mssql: '@@LOCK_TIMEOUT',
      mysql: '@@lock_wait_timeout',
    };
    const read = `SELECT ${setting[dialect]} AS value`;
    let seen: unknown;
    class Later1700000000000 {
      up = async (runner: QueryRunner) => void (seen = await runner.query(read));
    }
    await migrateTo(schema, [3], { poolSize: 1 }, Later1700000000000);
    expect(seen).toEqual(await harness.dataSource.query(read));
  },
);

test.each(OLDER_VERSIONS)(
  "an upgrade from version %i leaves the testing kit's clock where it was set",
  async (from) => {
    const schema = await atVersion(from);
    await createReleasedKit(releasedHost(harness, { schema })).reset({ now: '2040-01-01T00:00:00Z' });
    const host = harness.host({ schema });
    await host.migrate();
    expect(await versionOf(harness.dataSource, schema)).toBe(3);
    expect((await createTestKit(host).now()).getUTCFullYear()).toBe(2040);
  },
);

testTransactionalDdl.each([10, 1])(
  'an upgrade that is locked out says so, and can be run again, with a pool of %i',
  async (poolSize) => {
    const schema = await atVersion(1);
    const open = harness.dataSource.createQueryRunner();
    harness.onCleanup(() => open.release());
    await open.startTransaction();
    const id = await enqueueAsReleased(schema, open);
    // This is what a cancel of a running message writes.
    await open.query(`INSERT INTO "${schema}".cancel_request (message_id) VALUES ('${id}')`);
    // Babelfish ignores the options of tables, and locks only this view.
    if (onBabelfish) await open.query(`SELECT version FROM "${schema}".schema_version`);
    const [{ session }] = await open.query(`SELECT ${dialect === 'mssql' ? '@@SPID' : 'pg_backend_pid()'} AS session`);
    silenceTypeorm();

    const holder = onBabelfish ? 'sessions that the server does not show' : `session ${session} `;
    const refusal = await migrateTo(schema, [3], { poolSize }).catch((error) => error);
    await open.commitTransaction();
    expect(refusal.message).toMatch(new RegExp(`'${schema}' was not upgraded.* held by ${holder}.*again`));
    expect(await versionOf(harness.dataSource, schema)).toBe(1);

    await migrateTo(schema, [3], { poolSize });
    expect(await catalogOf(harness.dataSource, schema)).toEqual(await catalogOf(harness.dataSource, harness.schema));
  },
);

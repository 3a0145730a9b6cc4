// The traffic is that of the last release, which runs on versions 1 and 2.
import type { DataSource, QueryRunner } from 'typeorm';
import { messagingMigration, schemaSql } from 'typeorm-outbox';
import { applySql, catalogOf, versionOf } from '../support/catalog';
import { uniqueName, until, useHarness } from '../support/harness';
import { installVersion, OLDER_VERSIONS, release, releasedHost } from '../support/release-hosts';

const harness = useHarness();
const Task = release.defineMessage('task');
const query = (sql: string, parameters?: unknown[]) => harness.dataSource.query(sql, parameters);
let schema: string;
let url: string;

// A database of its own, since an index that is built concurrently waits for the transactions of other tests.
beforeEach(async () => {
  schema = uniqueName();
  await query(`CREATE DATABASE ${schema}`);
  harness.onCleanup(() => query(`DROP DATABASE ${schema} WITH (FORCE)`));
  url = Object.assign(new URL(process.env.DATABASE_URL!), { pathname: schema }).href;
});

const connect = (options = {}) => harness.connect({ url, ...options });
const host = async (options = {}) => harness.host({ schema, dataSource: await connect(options) });
const webHost = async (options = {}) => releasedHost(harness, { schema, dataSource: await connect(options) });

const WAYS = {
  'migrate()': async () => (await host({ applicationName: 'migration', poolSize: 1 })).migrate(),
  "a migration in TypeORM's transaction": async () => {
    const migrations = [messagingMigration({ to: 3, schema })];
    await (await connect({ applicationName: 'migration', migrations })).runMigrations();
  },
};
const ways = Object.keys(WAYS) as (keyof typeof WAYS)[];

async function openEnqueue(): Promise<QueryRunner> {
  const dataSource = await connect({ applicationName: 'slow checkout' });
  const runner = dataSource.createQueryRunner();
  await runner.startTransaction();
  await releasedHost(harness, { schema, dataSource }).queue(runner).enqueue(Task, 0);
  return runner;
}

/** A host whose enqueue fails if it has to wait for a lock at all. */
const impatient = () => webHost({ extra: { options: '-c lock_timeout=1' } });

const waitsForLock = async () =>
  (await query(`SELECT FROM pg_stat_activity WHERE datname = $1 AND wait_event_type = 'Lock'`, [schema])).length > 0;

async function expectCurrent() {
  const dataSource = await connect();
  expect(await versionOf(dataSource, schema)).toBe(3);
  expect(await catalogOf(dataSource, schema)).toEqual(await catalogOf(harness.dataSource, harness.schema));
}

const LARGE_BACKLOG = (schema: string) => `INSERT INTO ${schema}.pending (id, stream, type, priority, available_at)
  SELECT gen_random_uuid(), 's', 't', 0, now() FROM generate_series(1, 80000)`;

async function indexesOfPending(dataSource: DataSource, schema: string): Promise<string[]> {
  const sql = `SELECT indexname FROM pg_indexes WHERE schemaname = $1 AND tablename = 'pending'`;
  return (await dataSource.query(sql, [schema])).map(({ indexname }) => indexname).sort();
}

describe.each(OLDER_VERSIONS)('from version %i', (from) => {
  beforeEach(async () => installVersion(await connect(), from, schema));

  test.each(ways)('%s makes no enqueue wait while its index waits for an older transaction', async (way) => {
    const dump = (await connect()).createQueryRunner();
    await dump.query(LARGE_BACKLOG(schema));
    await dump.startTransaction('REPEATABLE READ');
    await dump.query('SELECT 1');
    const queue = (await impatient()).queue('autocommit');
    const migration = WAYS[way]();
    await until(waitsForLock);
    for (let n = 0; n < 20; n++) await queue.enqueue(Task, 1);
    expect(await waitsForLock()).toBe(true);

    await dump.commitTransaction();
    await migration;
    await expectCurrent();
  });

  test('an upgrade that gives up names the holder, has made no enqueue wait, and can be finished by hand', async () => {
    const open = await openEnqueue();
    const queue = (await impatient()).queue('autocommit');
    let refusal: Error | undefined;
    void WAYS['migrate()']().catch((error) => (refusal = error));
    await until(async () => (await queue.enqueue(Task, 1)) && refusal);
    expect(refusal!.message).toMatch(
      /pending[\w, ]* are held by session \d+ \(user \w+, application slow checkout, idle in/,
    );

    const byHand = schemaSql({ database: 'postgres', schema, from });
    const dba = await connect({ logging: false });
    await expect(applySql(dba, byHand)).rejects.toThrow('lock timeout');
    await open.commitTransaction();
    await applySql(dba, byHand);
    await expectCurrent();
  });

  test('a large backlog is indexed concurrently, once for all hosts, in place of an unfinished index', async () => {
    const dataSource = await connect();
    const had = await indexesOfPending(dataSource, schema);
    const added = (await indexesOfPending(harness.dataSource, harness.schema)).filter((name) => !had.includes(name));
    await dataSource.query(
      `${LARGE_BACKLOG(schema)};
     CREATE INDEX ${added[0]} ON ${schema}.pending (id);
     UPDATE pg_index SET indisvalid = false WHERE indexrelid = '${schema}.${added[0]}'::regclass;
     CREATE TABLE built (query text);
     CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
       -- The indexes of tables that the upgrade itself creates hold up nobody.
       INSERT INTO built SELECT current_query() WHERE NOT EXISTS (
         SELECT FROM pg_event_trigger_ddl_commands() c JOIN pg_index i ON i.indexrelid = c.objid
         WHERE i.indrelid::regclass::text !~ '[.](pending|body|outcome)$');
     END $$;
     CREATE EVENT TRIGGER note ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION note()`,
    );
    const hosts = await Promise.all([1, 2, 3].map(() => host()));
    await Promise.all(hosts.map((each) => each.migrate()));
    const built: { query: string }[] = await dataSource.query('SELECT query FROM built');
    expect(built.map(({ query }) => /CONCURRENTLY.* (\w+) ON /.exec(query)?.[1] ?? query).sort()).toEqual(added);
    await expectCurrent();
  });

  describe('the step that adds a column to pending', () => {
    test.each(ways)('%s asks for no lock while an enqueue stays open', async (way) => {
      const open = await openEnqueue();
      const queue = (await impatient()).queue('autocommit');
      const migration = WAYS[way]();
      const looks = new Set<string>();
      await until(async () => {
        await queue.enqueue(Task, 1);
        const rows = await query(
          `SELECT query_start::text FROM pg_stat_activity WHERE datname = $1 AND application_name = 'migration'`,
          [schema],
        );
        for (const row of rows) looks.add(row.query_start);
        return looks.size >= 12;
      }, 'the migration to look at the locks again and again');

      await open.commitTransaction();
      await migration;
      await expectCurrent();
    });

    test('a lock that is taken at the last moment is waited for briefly, and the enqueue behind it gets through', async () => {
      // The upgrade has found nobody in its way by the time that it asks for its turn among migrations.
      const migrations = (await connect()).createQueryRunner();
      const turn = (verb: string) =>
        migrations.query(`SELECT pg_advisory_${verb}(hashtextextended($1, 0))`, [`typeorm-outbox ${schema}`]);
      await turn('lock');
      const migration = WAYS["a migration in TypeORM's transaction"]();
      await until(waitsForLock);
      const open = await openEnqueue();
      const queue = (await webHost()).queue('autocommit');
      await turn('unlock');

      for (let n = 0; n < 50; n++) await queue.enqueue(Task, 1);
      await until(async () => !(await waitsForLock()));
      expect(await versionOf(await connect(), schema)).toBe(from);
      await open.commitTransaction();
      await migration;
      await expectCurrent();
    });
  });
});

test('a role of the last release needs no new grant after the upgrade, where PUBLIC may execute no function', async () => {
  const [role, owner] = [uniqueName(), await connect()];
  await owner.query('ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC');
  await installVersion(owner, 2, schema);
  await owner.query(
    `CREATE ROLE ${role};
     GRANT ${role} TO CURRENT_USER;
     GRANT USAGE ON SCHEMA ${schema} TO ${role};
     GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ${schema} TO ${role};
     GRANT USAGE ON ALL SEQUENCES IN SCHEMA ${schema} TO ${role};
     GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA ${schema} TO ${role}`,
  );
  harness.onCleanup(() => owner.query(`DROP OWNED BY ${role}; DROP ROLE ${role}`));
  const dataSource = await connect({ extra: { options: `-c role=${role}` } });
  const handlers = [release.handler(Task, () => {})];
  const worker = releasedHost(harness, { schema, dataSource, consumers: { default: {} }, handlers });

  await WAYS['migrate()']();

  for (const options of [{}, { orderingKey: 'k' }, { orderingKey: 'k' }, { key: 'k' }, { idempotencyKey: 'k' }]) {
    await worker.queue('autocommit').enqueue(Task, 1, { ...options, tenantId: 'acme' });
  }
  await worker.drain();
  expect(await worker.admin.delete({ state: 'Succeeded' })).toMatchObject({ changed: 5 });
  expect(worker.logs).toEqual([]);
});

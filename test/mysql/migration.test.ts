import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import {
  ConfigurationError,
  defineEvent,
  defineMessage,
  handler,
  messagingMigration,
  SchemaError,
} from 'typeorm-outbox';
import { createTestKit } from 'typeorm-outbox/testing';
import { assertSupported } from '../../lib/dialects/mysql/schema';
import { catalogOf, versionOf } from '../support/catalog';
import { nameIn } from '../support/database';
import { uniqueName, useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';
import { startProxy } from '../support/proxy';

const t = useHarness();
const ledger = useLedger(t);
const Task = defineMessage('task');
const run = (sql: string) => t.dataSource.query(sql);

async function expectWhole(schema: string) {
  expect(await versionOf(t.dataSource, schema)).toBe(3);
  const [actual, fresh] = [await catalogOf(t.dataSource, schema), await catalogOf(t.dataSource, t.schema)];
  const columns = fresh.columns.filter((column) => !JSON.stringify(column).includes('ledger'));
  expect(actual).toEqual({ ...fresh, columns });
}

test('a migration that is cut off, again and again, can be run to its end', async () => {
  const schema = uniqueName();
  const proxy = await startProxy();
  t.onCleanup(() => proxy.close());
  const host = t.host({ schema, dataSource: await t.connect({ url: proxy.url }) });
  const name = (object: string) => nameIn(schema, object);
  for (const statement of [
    `EXISTS ${name('outcome')}`,
    `VIEW ${name('clock')}`,
    `DROP PROCEDURE IF EXISTS ${name('enqueue')}`,
    `CREATE PROCEDURE ${name('publish')}`,
    `DROP PROCEDURE IF EXISTS ${name('check_and_write')}`,
  ]) {
    void proxy.cutAfter(statement);
    await expect(host.migrate()).rejects.toThrow();
    await expect(host.start()).rejects.toThrow(SchemaError);
  }
  await host.migrate();
  await expectWhole(schema);
}, 60_000);

test('three processes migrate at once', async () => {
  const schema = uniqueName();
  const migrate = () =>
    promisify(execFile)(process.execPath, ['--import', 'tsx', 'lib/cli/bin.ts', '--schema', schema, 'migrate']);
  await Promise.all([migrate(), migrate(), migrate()]);
  await expectWhole(schema);
}, 120_000);

test("a migration does not commit the runner's transaction, and version 1 stands for version 2", async () => {
  const schema = uniqueName();
  const undone = t.dataSource.transaction(async (tx) => {
    await ledger.add(tx, 10);
    await new (messagingMigration({ to: 1, schema }))().up(tx.queryRunner!);
    throw new Error('undo');
  });
  await expect(undone).rejects.toThrow('undo');
  expect(await ledger.balance()).toBe(0);
  expect(await versionOf(t.dataSource, schema)).toBe(2);
  await t.host({ schema }).migrate();
  await expectWhole(schema);
});

test.each([
  ['event', (name: string) => `CREATE TABLE ${name} (id int)`],
  ['message', (name: string) => `CREATE VIEW ${name} AS SELECT 1 AS id`],
  ['send', (name: string) => `CREATE PROCEDURE ${name}() DO 0`],
])("the application's own %s is neither adopted nor replaced", async (name, create) => {
  const schema = uniqueName();
  await run(create(nameIn(schema, name)));
  const before = await catalogOf(t.dataSource, schema);
  await expect(t.host({ schema }).migrate()).rejects.toThrow(`has a ${schema}_${name} that is not of typeorm-outbox`);
  expect(await catalogOf(t.dataSource, schema)).toEqual(before);
});

test('a table whose engine has no transactions is refused by name', async () => {
  await run(`ALTER TABLE ${t.table('job_result')} ENGINE = MyISAM`);
  t.onCleanup(() => run(`ALTER TABLE ${t.table('job_result')} ENGINE = InnoDB`));
  await expect(t.host().start()).rejects.toThrow(`${t.schema}_job_result uses the engine MyISAM`);
});

test('an older server is refused by name', () => {
  for (const version of ['8.0.17', '8.4.2-log', '9.1.0', '10.6.0-MariaDB', '5.5.5-10.11.2-MariaDB-1', '11.4.1-MariaDB'])
    expect(() => assertSupported(version)).not.toThrow();
  expect(() => assertSupported('5.7.44-log')).toThrow(
    'needs MySQL 8.0.17 or later, and this server is version 5.7.44-log',
  );
  expect(() => assertSupported('10.5.27-MariaDB')).toThrow('needs MariaDB 10.6.0 or later');
});

test('the longest name of a schema works, and a longer one is refused', async () => {
  await t.host({ schema: uniqueName().padEnd(48, '-') }).migrate();
  expect(() => t.host({ schema: 'x'.repeat(49) })).toThrow(ConfigurationError);
});

describe('a user with rights on one database', () => {
  async function userWith(rights: string) {
    const url = new URL(process.env.DATABASE_URL!);
    Object.assign(url, { username: uniqueName('u'), password: uniqueName('P1!') });
    await run(`CREATE USER ${url.username} IDENTIFIED BY '${decodeURIComponent(url.password)}'`);
    t.onCleanup(() => run(`DROP USER ${url.username}`));
    await run(`GRANT ${rights} ON ${url.pathname.slice(1)}.* TO ${url.username}`);
    return t.connect({ url: url.href, extra: { allowPublicKeyRetrieval: true } });
  }

  test('migrates and moves the clock, and another needs only to change rows and call procedures', async () => {
    const schema = uniqueName();
    const owner = t.host({ schema, dataSource: await userWith('ALL') });
    await owner.migrate();
    await createTestKit(owner).reset({ now: '2040-01-01T00:00:00Z' });

    const Happened = defineEvent('happened');
    const handlers = [
      handler(Task, () => {}, { transactional: true }),
      handler(Happened.subscription('log'), () => {}),
    ];
    const dataSource = await userWith('SELECT, INSERT, UPDATE, DELETE, EXECUTE');
    const host = t.host({ schema, dataSource, handlers, consumers: { default: {} } });
    await host.migrate();
    await host.drain();
    const id = await host.queue('autocommit').enqueue(Task, 1, { key: 'k' });
    await host.queue('autocommit').publish(Happened, 1, { orderingKey: 'k' });
    await dataSource.query(`CALL ${nameIn(schema, 'send')}('task', '2', NULL, @id)`);
    await host.drain();
    expect(await host.admin.count({ state: 'Succeeded' })).toBe(4);
    expect((await host.admin.get(id))!.createdAt.getUTCFullYear()).toBe(2040);
  });
});

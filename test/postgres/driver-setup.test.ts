import pg from 'pg';
import { ConfigurationError, defineMessage, handler, messagingMigration, NonRetryableError } from 'typeorm-outbox';
import type { Overrides } from '../support/database';
import { gate, uniqueName, until, useHarness } from '../support/harness';
import { ownDatabase } from './fixtures/own-database';
import { startTlsProxy } from './fixtures/tls-proxy';

const t = useHarness();
const Task = defineMessage<string>('task');

/** Enqueues, cancels, runs and reads messages of each kind through a DataSource with these options. */
async function exercise(options: Overrides) {
  const dataSource = await t.connect(options);
  const Atomic = defineMessage<string>('atomic');
  const seen: string[] = [];
  const run = ({ payload }: { payload: string }) => {
    seen.push(payload);
    if (payload === 'bad') throw new NonRetryableError('no');
  };
  const worker = await t.worker([handler(Task, run), handler(Atomic, run, { transactional: true })], { dataSource });
  const queue = worker.queue('autocommit');
  const availableAt = new Date('2100-01-02T03:04:05.678Z');
  const waiting = await queue.enqueue(Task, 'later', { key: 'k', availableAt, priority: 300 });

  expect(await dataSource.transaction((tx) => worker.queue(tx).enqueue(Task, 'twin', { key: 'k' }))).toBe(waiting);
  expect(await worker.admin.get(waiting)).toMatchObject({ state: 'New', availableAt, priority: 300, payload: 'later' });
  await t.reaches(await queue.enqueue(Task, 'é✓', { orderingKey: 'o' }), 'Succeeded');
  await t.reaches(await queue.enqueue(Atomic, 'atomic'), 'Succeeded');
  await t.reaches(await queue.enqueue(Task, 'bad'), 'Failed');
  await worker.stop();

  expect(seen).toEqual(['é✓', 'atomic', 'bad']);
  const finished = worker.events.map(({ type }) => type).filter((type) => /succeeded|failed|lost/.test(type));
  expect(finished).toEqual(['succeeded', 'succeeded', 'failed']);
}

describe('messages are written, run and read', () => {
  const boxed = (text: string) => ({ boxed: text });

  test.each(['FLOAT8', 'INT4', 'BOOL', 'TEXT', 'UUID', 'JSON'] as const)(
    'under a global parser of %s',
    async (name) => {
      const type = pg.types.builtins[name];
      const original = pg.types.getTypeParser(type);
      pg.types.setTypeParser(type, boxed);
      t.onCleanup(() => pg.types.setTypeParser(type, original));
      // TypeORM reads the server's version and the current schema as text.
      if (name === 'TEXT') pg.types.setTypeParser(type, (text) => (text.startsWith('{') ? boxed(text) : text));
      await exercise({});
    },
  );

  test('under extra.types that leave every value as text', async () => {
    await exercise({ extra: { types: { getTypeParser: () => String } } });
  });

  test('under extra.binary', () => exercise({ extra: { binary: true } }));

  test("under replication, on the master's options", async () => {
    const { hostname: host, port, username, password, pathname } = new URL(process.env.DATABASE_URL!);
    const [user, secret] = [username, password].map(decodeURIComponent);
    const master = { host, port: Number(port), username: user, password: secret, database: pathname.slice(1) };
    await exercise({ replication: { master, slaves: [{ ...master, database: 'template1' }] } });
  });
});

describe("a worker's own connections", () => {
  /** The application names of the connections that have claimed, renewed and listened. */
  const namesIn = (database: string) =>
    until(async () => {
      const rows: { name: string; query: string }[] = await t.dataSource.query(
        'SELECT application_name AS name, query FROM pg_stat_activity WHERE datname = $1 AND usename IS NOT NULL',
        [database],
      );
      const isListening = rows.some(({ query }) => /LISTEN|transaction_read_only/.test(query));
      return isListening && rows.map(({ name }) => name);
    });

  test('are of the class in extra.Client', async () => {
    const { name, url } = await ownDatabase(t);
    class Routed extends pg.Client {
      constructor(config: pg.ClientConfig) {
        super({ ...config, connectionString: url });
      }
    }
    const dataSource = await t.connect({ extra: { Client: Routed } });
    const ran = gate();
    const worker = await t.worker([handler(Task, () => ran.open())], { dataSource });
    const id = await worker.queue('autocommit').enqueue(Task, 'routed');

    const count = `SELECT FROM ${t.table('instance')}`;
    expect({
      routedInstances: (await dataSource.query(count)).length,
      directInstances: await t.count('instance'),
    }).toEqual({ routedInstances: 1, directInstances: 0 });
    await ran.opened;
    await namesIn(name);
    expect(await t.get(id)).toBeUndefined();
  });

  const mark = `SET application_name = 'prepared'`;
  test.each([
    ['onConnect', (client: pg.Client) => client.query(mark)],
    ['verify', (client: pg.Client, done: () => void) => client.query(mark, done)],
  ])('all pass through extra.%s, the listening one too', async (option, hook) => {
    const own = await ownDatabase(t);
    await own.dataSource.destroy();
    await t.worker([handler(Task, () => {})], {
      dataSource: await t.connect({ url: own.url, extra: { [option]: hook } }),
    });
    const names = await namesIn(own.name);
    expect(names.filter((name) => name === 'prepared').length).toBeGreaterThanOrEqual(3);
    await until(async () => (await namesIn(own.name)).every((name) => name === 'prepared'));
  });

  test.each(['a function', "the pool's options"])('follow a password that is rotated through %s', async (way) => {
    const role = uniqueName('rotating');
    let password = 'first';
    await t.dataSource.query(`CREATE ROLE ${role} LOGIN SUPERUSER PASSWORD '${password}'`);
    t.onCleanup(() => t.dataSource.query(`DROP ROLE ${role}`));
    // A URL's password would win over the option.
    const { hostname: host, port, pathname } = new URL(process.env.DATABASE_URL!);
    const login = { user: role, password: way === 'a function' ? () => password : password };
    const extra = { connectionString: undefined, host, port, database: pathname.slice(1), ...login };
    const dataSource = await t.connect({ extra });
    const worker = await t.worker([handler(Task, () => {})], { dataSource });
    const runOne = async () => t.reaches(await t.host().queue('autocommit').enqueue(Task, 'x'), 'Succeeded');
    await runOne();

    password = 'second';
    await t.dataSource.query(`ALTER ROLE ${role} PASSWORD '${password}'`);
    if (way !== 'a function') (dataSource.driver as unknown as { master: pg.Pool }).master.options.password = password;
    const ended = 'SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1';
    // Twice, since a connection that was logging in with the old password is not listed yet.
    for (let round = 0; round < 2; round++) {
      await t.dataSource.query(ended, [role]);
      await runOne();
    }
    await worker.stop();
  });
});

describe('with pg-native installed', () => {
  // The bindings need a compiler, so this stands in for them: the JavaScript client, with pg's own native Query class.
  class NativeClient extends pg.Client {
    static Query = require('pg/lib/native/query'); // eslint-disable-line @typescript-eslint/no-require-imports
  }
  const installed = { driver: { ...pg, native: { ...pg, Client: NativeClient } }, nativeDriver: {} };

  test('the first use of any kind is refused, and the error names the option', async () => {
    const dataSource = await t.connect(installed);
    const host = () => t.host({ dataSource, consumers: { default: {} }, handlers: [handler(Task, () => {})] });
    const Migration = messagingMigration({ to: 3, schema: t.schema });
    const uses = [
      () => host().start(),
      () => host().migrate(),
      () => host().drain(),
      () => host().admin.get('0190b5a0-0000-7000-8000-000000000000'),
      () => host().queue('autocommit').enqueue(Task, 'x'),
      () => dataSource.transaction((tx) => host().queue(tx).enqueue(Task, 'x')),
      () => dataSource.transaction((tx) => new Migration().up(tx.queryRunner!)),
    ];
    for (const use of uses) {
      const error = await use().catch((thrown: unknown) => thrown);
      expect(error).toBeInstanceOf(ConfigurationError);
      expect((error as Error).message).toContain('nativeDriver: false');
    }
  });

  test('a DataSource that connects with the JavaScript client all the same is accepted', () =>
    exercise({ ...installed, extra: { Client: pg.Client } }));
});

test('a pg whose internals have changed is refused, and the error says what is gone', async () => {
  const dataSource = await t.connect({ driver: { ...pg, Connection: class {} } });
  await expect(t.host({ dataSource }).queue('autocommit').enqueue(Task, 'x')).rejects.toThrow(
    /cannot work with this version of pg, because Connection.parse\(\) is gone/,
  );
});

test('a pg whose pool has lost a private method is refused, and the error names the version', async () => {
  const dataSource = await t.connect({});
  const { master } = dataSource.driver as unknown as { master: pg.Pool };
  Object.assign(master, { _pulseQueue: undefined });
  const error = await t
    .host({ dataSource })
    .start()
    .catch((thrown: unknown) => thrown);
  Reflect.deleteProperty(master, '_pulseQueue');
  expect(error).toBeInstanceOf(ConfigurationError);
  expect((error as Error).message).toMatch(/because Pool._pulseQueue\(\) is gone.*before pg \d+\.\d+\.\d+\.$/);
});

describe('a pg whose client has lost a private field', () => {
  class ChangedClient extends pg.Client {
    constructor(config?: pg.ClientConfig) {
      super(config);
      this.once('connect', () => Reflect.deleteProperty(this, 'secretKey'));
    }
  }

  test('is refused at the start', async () => {
    const dataSource = await t.connect({ extra: { Client: ChangedClient } });
    await expect(t.host({ dataSource }).start()).rejects.toThrow('version of pg, because Client.secretKey is gone');
  });

  test('runs no transactional handler, and keeps no connection', async () => {
    const dataSource = await t.connect({ poolSize: 1, extra: { Client: ChangedClient } });
    const run = jest.fn();
    const { dispatcher } = t.host({ dataSource, handlers: [handler(Task, run, { transactional: true })] });
    await expect(dispatcher.send(Task, 'x')).rejects.toThrow('because Client.secretKey is gone');
    expect(run).not.toHaveBeenCalled();
    expect(await dataSource.query('SELECT 1 AS one')).toEqual([{ one: 1 }]);
  });
});

describe('behind a proxy that takes only TLS', () => {
  async function connect() {
    const proxy = await startTlsProxy();
    t.onCleanup(() => proxy.close());
    const name = uniqueName('tls');
    const dataSource = await t.connect({ url: proxy.url, ssl: proxy.ssl, applicationName: name } as Overrides);
    const waiting = async (event: string): Promise<number | undefined> => {
      const sql = 'SELECT pid FROM pg_stat_activity WHERE application_name = $1 AND wait_event = $2';
      return (await t.dataSource.query(sql, [name, event]))[0]?.pid;
    };
    const isGone = async (pid: number) =>
      (await t.dataSource.query('SELECT FROM pg_stat_activity WHERE pid = $1', [pid])).length === 0;
    const expectCancelled = async (pid: number) => {
      await until(async () => proxy.refused() > 0 || (await isGone(pid)));
      expect(proxy.refused()).toBe(0);
    };
    return { dataSource, waiting, expectCancelled };
  }

  test("a worker's statement that times out is cancelled", async () => {
    const { dataSource, waiting, expectCancelled } = await connect();
    await t.worker([handler(Task, () => {})], { dataSource, queryTimeout: '2s' });
    await t.dataSource.transaction(async (tx) => {
      await tx.query(`LOCK ${t.table('pending')}`);
      await expectCancelled(await until(() => waiting('relation')));
    });
  });

  test('the statement of a handler that times out is cancelled', async () => {
    const { dataSource, waiting, expectCancelled } = await connect();
    const Slow = defineMessage<null>('slow', { timeout: 500, retry: { maxAttempts: 1 } });
    const sleep = handler(Slow, (_, { manager }) => manager.query('SELECT pg_sleep(55)'), { transactional: true });
    const worker = await t.worker([sleep], { dataSource });
    await worker.queue('autocommit').enqueue(Slow, null);
    await expectCancelled(await until(() => waiting('PgSleep')));
  });
});

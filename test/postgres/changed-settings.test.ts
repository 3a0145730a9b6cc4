import type { DataSource } from 'typeorm';
import { QueryFailedError } from 'typeorm';
import { defineMessage, handler } from 'typeorm-outbox';
import { uniqueName, until, useHarness } from '../support/harness';
import { ownDatabase } from './fixtures/own-database';
import { startPgBouncer } from './fixtures/pgbouncer';
import { connectThroughProxy } from './fixtures/proxied';

const t = useHarness();
const Task = defineMessage<number>('task');

/** Records the isolation level of each statement that writes to `pending`. */
async function recordLevels(dataSource: DataSource) {
  await dataSource.query(`
    CREATE TABLE seen (level text);
    CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS
      $$ BEGIN INSERT INTO public.seen VALUES (current_setting('transaction_isolation')); RETURN NULL; END $$;
    CREATE TRIGGER see AFTER INSERT OR UPDATE OR DELETE ON ${t.table('pending')} FOR EACH ROW EXECUTE FUNCTION see()`);
  return () => dataSource.query('SELECT DISTINCT level FROM seen');
}

describe('when the default isolation becomes repeatable read under a running worker', () => {
  let bouncer: Awaited<ReturnType<typeof startPgBouncer>>;
  beforeAll(async () => void (bouncer = await startPgBouncer(3)), 600_000);
  afterAll(() => bouncer?.stop());

  test.each(['directly', 'through PgBouncer'])('ordered messages go on %s', async (way) => {
    const { name, url, dataSource: direct } = await ownDatabase(t);
    const levels = await recordLevels(direct);
    await direct.destroy();
    const pooled = Object.assign(new URL(bouncer.url), { pathname: name }).href;
    const dataSource = await t.connect({ url: way === 'directly' ? url : pooled });
    const order: number[] = [];
    const worker = await t.worker([handler(Task, ({ payload }) => void order.push(payload))], { dataSource });

    await t.dataSource.query(`ALTER DATABASE ${name} SET default_transaction_isolation = 'repeatable read'`);
    await t.dataSource.query('SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1', [name]);
    const defaultLevel = async () => (await dataSource.query('SHOW transaction_isolation'))[0].transaction_isolation;
    await until(async () => (await defaultLevel().catch(() => '')) === 'repeatable read');
    const web = t.host({ dataSource: await t.connect({ url }) });
    for (const n of [1, 2, 3]) await web.queue('autocommit').enqueue(Task, n, { orderingKey: 'o' });

    await direct.initialize();
    expect(await levels()).toEqual([{ level: 'read committed' }]);
    await until(() => order.includes(3));
    await worker.stop();
    expect([...new Set(order)]).toEqual([1, 2, 3]);
    expect(await levels()).toEqual([{ level: 'read committed' }]);
    expect(await defaultLevel()).toBe('repeatable read');
  });
});

test('an autocommit enqueue sets its level with no round trip and no warning of its own', async () => {
  const { proxy, dataSource } = await connectThroughProxy(t, { poolSize: 1 });
  const runner = dataSource.createQueryRunner();
  const notices: unknown[] = [];
  (await runner.connect()).on('notice', (notice: unknown) => notices.push(notice));
  await runner.release();
  const queue = t.host({ dataSource }).queue('autocommit');
  await queue.enqueue(Task, 1, { delay: '1h' });
  expect(notices).toEqual([]);

  // The first answer to anything that names the level is withheld, so only what was sent with it can have run.
  const cut = proxy.cutAfter('read committed');
  await Promise.all([cut, queue.enqueue(Task, 2, { delay: '1h' }).catch(() => undefined)]);
  await until(async () => (await t.count('body')) === 2);
});

describe('connections that have become read-only', () => {
  const POOL = 4;

  /** A DataSource whose every pooled connection is read-only, while a new one is not. */
  async function stalePool() {
    const dataSource = await t.connect({ poolSize: POOL });
    const runners = Array.from({ length: POOL }, () => dataSource.createQueryRunner());
    for (const runner of runners) await runner.query('SET default_transaction_read_only = on');
    for (const runner of runners) await runner.release();
    return dataSource;
  }

  test('are passed over by an autocommit enqueue, which is written once', async () => {
    const web = t.host({ dataSource: await stalePool() });
    await web.queue('autocommit').enqueue(Task, 1);
    expect(await t.count('body')).toBe(1);
  });

  test("are passed over by an operator's action", async () => {
    const web = t.host({ dataSource: await stalePool() });
    await web.admin.pause('default');
    expect(await t.count('paused_stream')).toBe(1);
  });

  test("leave the pool once an enqueue in a caller's transaction has met them", async () => {
    const dataSource = await stalePool();
    const web = t.host({ dataSource });
    const enqueue = () => dataSource.transaction((tx) => web.queue(tx).enqueue(Task, 1));
    for (let n = 0; n < POOL; n++) await expect(enqueue()).rejects.toMatchObject({ code: '25006' });
    await enqueue();
    expect(await t.count('body')).toBe(1);
  });

  test('are not tried for ever when new ones are read-only too', async () => {
    const extra = { options: '-c default_transaction_read_only=on' };
    const { proxy, dataSource } = await connectThroughProxy(t, { extra });
    const before = proxy.attempts;
    const error = await t
      .host({ dataSource })
      .queue('autocommit')
      .enqueue(Task, 1)
      .catch((thrown) => thrown);
    expect(error).toBeInstanceOf(QueryFailedError);
    expect({ code: error.code, connectionAttempts: proxy.attempts - before }).toEqual({
      code: '25006',
      connectionAttempts: 1,
    });
  });

  test('are left by a worker, the listening one too', async () => {
    const applicationName = uniqueName('worker');
    let isStale = false;
    const clients: { query(sql: string): Promise<unknown> }[] = [];
    const onConnect = (client: (typeof clients)[number]) => void (isStale || clients.push(client));
    const dataSource = await t.connect({ applicationName, extra: { onConnect } });
    await t.worker([handler(Task, () => {})], { dataSource });
    const listeners = async (): Promise<number[]> => {
      const sql = `SELECT pid FROM pg_stat_activity WHERE application_name = $1 AND query ~ '^LISTEN|^SELECT.*read_only'`;
      return (await t.dataSource.query(sql, [applicationName])).map(({ pid }: { pid: number }) => pid);
    };
    const first = await until(async () => (await listeners())[0]);

    isStale = true;
    // The worker ends all its connections at the first read-only answer, which may come before the last has been changed.
    await Promise.allSettled(clients.map((client) => client.query('SET default_transaction_read_only = on')));

    await t.reaches(await t.host().queue('autocommit').enqueue(Task, 1), 'Succeeded');
    await until(async () => (await listeners()).some((pid) => pid !== first));
  });
});

import type { DataSource } from 'typeorm';
import { createMessaging, defineJob, defineMessage, handler, job, type MessageFailed } from 'typeorm-outbox';
import { gate, uniqueName, until, useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';

const harness = useHarness();
const ledger = useLedger(harness);
const Deposit = defineJob('deposit');
const transactional = { transactional: true };
const deposit = job(Deposit, (_, { manager }) => ledger.add(manager, 1), transactional);

async function schedule(count: number) {
  const jobs = harness.host().jobs('autocommit');
  return Promise.all(Array.from({ length: count }, () => jobs.schedule(Deposit)));
}

/** Runs a statement on that many pooled connections, and gives them back. */
async function onConnections(dataSource: DataSource, count: number, sql: string) {
  const runners = Array.from({ length: count }, () => dataSource.createQueryRunner());
  for (const runner of runners) await runner.query(sql);
  for (const runner of runners) await runner.release();
}

const READ_ONLY = 'SET default_transaction_read_only = on';

test.each([1, 10])('%i pooled connections that turn read-only cost no job an attempt', async (count) => {
  const dataSource = await harness.connect();
  const worker = await harness.worker([deposit], { dataSource, consumers: { default: { maxConcurrentHandlers: 9 } } });
  await schedule(30);
  await worker.drain();
  await onConnections(dataSource, count, READ_ONLY);
  await schedule(30);
  await until(async () => (await harness.count('pending')) === 0);
  expect(await harness.count('outcome', `state = 'Succeeded' AND attempts = 1`)).toBe(60);
  expect(await ledger.balance()).toBe(60);
});

test('a read-only connection that a plain job meets leaves the pool', async () => {
  const dataSource = await harness.connect({ poolSize: 1 });
  await harness.worker([job(Deposit, (_, { manager }) => ledger.add(manager, 1))], { dataSource });
  await onConnections(dataSource, 1, READ_ONLY);
  await harness.reaches((await schedule(1))[0]!, 'Failed');
  await harness.reaches((await schedule(1))[0]!, 'Succeeded');
});

test('a job whose connection the server ends runs again, with no attempt spent', async () => {
  let runs = 0;
  const struck = job(
    Deposit,
    async (_, { manager }) => {
      await ledger.add(manager, 1);
      if (++runs > 1) return;
      await manager
        .query('SELECT pg_terminate_backend(pg_backend_pid())')
        .catch(() => Promise.reject(new Error('wrapped')));
    },
    transactional,
  );
  const onError = jest.fn();
  await harness.worker([struck], { onError });
  expect(await harness.reaches((await schedule(1))[0]!, 'Succeeded')).toMatchObject({ attempts: 1, errors: [] });
  expect(await ledger.balance()).toBe(1);
  expect(onError).not.toHaveBeenCalled();
});

test.each(['SELECT pg_terminate_backend(pg_backend_pid())', 'SET TRANSACTION READ ONLY'])(
  'a job that always runs %s ends Failed after five free runs',
  async (sql) => {
    const run = jest.fn((_, { manager }) => manager.query(sql));
    await harness.worker([job(Deposit, run, transactional)]);
    expect(await harness.reaches((await schedule(1))[0]!, 'Failed')).toMatchObject({ attempts: 1 });
    expect(run).toHaveBeenCalledTimes(6);
  },
);

test('a handler runs under READ COMMITTED on a connection whose default is stricter', async () => {
  const dataSource = await harness.connect({ poolSize: 1 });
  const level = gate<unknown>();
  const read = job(
    Deposit,
    (_, { manager }) => manager.query('SHOW transaction_isolation').then(level.open),
    transactional,
  );
  await harness.worker([read], { dataSource });
  await onConnections(dataSource, 1, `SET default_transaction_isolation = 'serializable'`);
  await schedule(1);
  expect(await level.opened).toEqual([{ transaction_isolation: 'read committed' }]);
});

test('health reports a worker whose connections are read-only', async () => {
  const dataSource = await harness.connect({ poolSize: 1 });
  const worker = await harness.worker([deposit], { dataSource });
  await onConnections(dataSource, 1, READ_ONLY);
  expect((await worker.health()).problems).toEqual([
    { check: 'database', message: expect.stringContaining('read-only') },
  ]);
});

test('in a WIN1252 database, errors that it cannot hold are recorded with escapes, and the stream goes on', async () => {
  const url = new URL(process.env.DATABASE_URL!);
  const name = uniqueName('win');
  url.pathname = name;
  await harness.dataSource.query(`CREATE DATABASE ${name} TEMPLATE template0 ENCODING 'WIN1252' LOCALE 'C'`);
  harness.onCleanup(() => harness.dataSource.query(`DROP DATABASE ${name} WITH (FORCE)`));
  const dataSource = await harness.connect({ url: url.href });
  const web = createMessaging({ dataSource, schema: harness.schema });
  await web.migrate();
  const Task = defineMessage<boolean>('task', { retry: { maxAttempts: 2, baseDelay: 0 } });
  const heard: MessageFailed[] = [];
  const run = handler(
    Task,
    ({ payload }) => payload || Promise.reject(new Error('✖ no', { cause: new Error('✖ why') })),
  );
  await harness.worker([run, handler(Task.failed, (failure) => heard.push(failure))], { dataSource });

  const ids = await web
    .queue('autocommit')
    .enqueueMany(Task, [...Array(5).fill({ payload: false }), { payload: true }]);

  expect(await Promise.all(ids.map((id) => web.admin.waitFor(id)))).toEqual([...Array(5).fill('Failed'), 'Succeeded']);
  expect(await web.admin.get(ids[0]!)).toMatchObject({ attempts: 2, error: { message: '\\u2716 no' } });
  await until(() => heard.length === 5);
  expect(heard[0]!.error.message).toBe('✖ no');
});

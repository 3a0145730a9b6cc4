import type { EntitySubscriberInterface } from 'typeorm';
import { defineJob, defineMessage, handler, job, type HandlerContext } from 'typeorm-outbox';
import { gate, until, useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';

const harness = useHarness();
const ledger = useLedger(harness);
const transactional = { transactional: true };

test("a statement that the application's subscriber delays beyond the rollback does not autocommit", async () => {
  const Deposit = defineMessage('deposit', { retry: { maxAttempts: 1 } });
  const dataSource = await harness.connect();
  const [delayed, resume] = [gate(), gate()];
  const subscriber: EntitySubscriberInterface = {
    beforeQuery: ({ query }) => (query.startsWith('INSERT') ? (delayed.open(), resume.opened) : undefined),
  };
  dataSource.subscribers.push(subscriber);
  let written: Promise<unknown> | undefined;
  const run = async (_: unknown, { manager }: HandlerContext) => {
    written = ledger.add(manager, 10).catch(() => undefined);
    await delayed.opened;
    throw new Error('beside the write');
  };
  const worker = await harness.worker([handler(Deposit, run, transactional)], { dataSource });
  await harness.reaches(await worker.queue('autocommit').enqueue(Deposit, 1), 'Failed');
  resume.open();
  await written;
  expect(await ledger.balance()).toBe(0);
});

test('a handler that times out in a long statement lets go of its locks', async () => {
  const Slow = defineMessage('slow', { timeout: '2s', retry: { maxAttempts: 1 } });
  const run = async (_: unknown, { manager }: HandlerContext) => {
    await ledger.add(manager, 10);
    await manager.query('SELECT pg_sleep(60)');
  };
  const worker = await harness.worker([handler(Slow, run, transactional)]);
  await harness.reaches(await worker.queue('autocommit').enqueue(Slow, 1), 'Failed');
  const sql = `SELECT FROM pg_locks WHERE relation = $1::regclass AND mode = 'RowExclusiveLock'`;
  await until(async () => (await harness.dataSource.query(sql, [harness.table('ledger')])).length === 0);
  expect(await ledger.balance()).toBe(0);
});

test('under a stricter default isolation, a worker starts while another changes its schedule', async () => {
  const dataSource = await harness.connect({ extra: { options: '-c default_transaction_isolation=serializable' } });
  const handlers = [job(defineJob('digest'), () => undefined, { recurring: [{ cron: '0 3 * * *' }] })];
  await (await harness.worker(handlers)).stop();
  const worker = harness.host({ dataSource, handlers, consumers: { default: {} } });
  let started: Promise<unknown> | undefined;
  await harness.dataSource.transaction(async (tx) => {
    await tx.query(`UPDATE ${harness.table('schedule')} SET revision = gen_random_uuid()`);
    started = worker.start().catch((error: unknown) => error);
    const sql = 'SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))';
    await until(async () => (await tx.query(sql)).length > 0);
  });
  expect(await started).toBeUndefined();
});

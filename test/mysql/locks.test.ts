import { purgeExpired } from '../../lib/storage/purge';
import { until } from '../support/harness';
import { HOUR, idsOf, newMessage, settlement, useStore } from '../support/store';

const kit = useStore();
const { add, take, harness } = kit;
const run = (sql: string) => harness.dataSource.query(sql);

/** The ids of the pending rows that someone has locked. */
async function lockedIds(): Promise<string[]> {
  const read = (suffix: string) => `SELECT id FROM ${harness.table('pending')} FORCE INDEX (PRIMARY) ${suffix}`;
  const free = new Set(
    idsOf(await harness.dataSource.transaction('READ COMMITTED', (tx) => tx.query(read('FOR UPDATE SKIP LOCKED')))),
  );
  return idsOf(await run(read('ORDER BY id'))).filter((id) => !free.has(id));
}

/** A transaction that fails in a second if it has to wait for a lock. */
async function impatient() {
  const transaction = await kit.begin();
  await transaction.runner.query('SET innodb_lock_wait_timeout = 1');
  harness.onCleanup(() => transaction.runner.query('SET innodb_lock_wait_timeout = DEFAULT'));
  return transaction;
}

test('a claim locks the rows that it takes, and no other', async () => {
  const ids = await add(
    ...Array.from({ length: 50 }, (_, n) => ({ type: n % 2 ? 'a' : 'b', priority: n < 3 ? 1 : 0 })),
  );
  // The claim is held up at its last step, where it records the attempt of a worker that has vanished.
  await kit.expired({ limit: 1 });
  const blocker = await kit.begin();
  await blocker.runner.query(`SELECT * FROM ${harness.table('attempt_error')} FOR UPDATE`);
  const claimed = take({ limit: 5 });
  const isHeldUp = `SELECT 1 FROM information_schema.processlist WHERE info LIKE 'INSERT INTO ${harness.table('attempt_error')}%'`;
  await until(async () => (await run(isHeldUp)).length > 0);

  expect(await lockedIds()).toEqual(ids.slice(0, 5));
  expect(idsOf(await take({ limit: 5 }, await kit.open({ instanceId: 'two' })))).toEqual(ids.slice(5, 10));
  await blocker.rollback();
  expect(idsOf(await claimed)).toEqual(ids.slice(0, 5));
});

test('in tables so small that a scan would be cheaper, a worker waits for no open transaction', async () => {
  const some = (name: string, count: number) =>
    Array.from({ length: count }, (_, n) => [
      newMessage({ key: `${name}${n}` }),
      newMessage({ orderingKey: `${name}${n}`, idempotency: { key: `${name}${n}`, window: 1 } }),
    ]).flat();
  await kit.store.enqueue('autocommit', some('committed', 15));
  const open = await kit.begin();
  await kit.store.enqueue(open, some('open', 1));
  await kit.store.publish(open, [newMessage()]);
  await run(
    `ANALYZE TABLE ${['pending', 'body', 'outcome', 'nudge', 'waiting_key', 'idempotency_key'].map(harness.table)}`,
  );

  const claims = await take();
  expect((await kit.worker.heartbeat(claims)).skipped).toEqual([]);
  await kit.worker.settle(claims.slice(0, 20).map((claim) => settlement(claim)));
  await kit.worker.settle(claims.slice(20).map((claim) => settlement(claim, { state: 'Failed' })));
  expect(await take()).toEqual([]);
  expect([await kit.purge('s', 0, 100), await purgeExpired(kit.worker.connections, 'idempotency_key', 100)]).toEqual([
    30, 15,
  ]);
});

test('a claim gets past thousands of locked rows', async () => {
  const ids = await add(...Array.from({ length: 3001 }, () => ({})));
  const blocker = await kit.begin();
  await blocker.runner.query(
    `SELECT id FROM ${harness.table('pending')} FORCE INDEX (PRIMARY) ORDER BY id LIMIT 3000 FOR UPDATE`,
  );
  expect(idsOf(await take({ limit: 1 }))).toEqual(ids.slice(-1));
});

test('callers under REPEATABLE READ lock no gap, whatever has become of their keys', async () => {
  const all = (name: string) =>
    Array.from({ length: 12 }, (_, n) => [
      newMessage({ key: `${name}${n}`, replace: true }),
      newMessage({ orderingKey: `${name}${n}` }),
      newMessage({ idempotency: { key: `${name}${n}`, window: n % 2 ? 1 : HOUR } }),
    ]).flat();
  // An old snapshot keeps the server from purging what is deleted.
  await (await kit.begin()).runner.query(`SELECT count(*) FROM ${harness.table('pending')}`);
  await kit.store.enqueue('autocommit', all('old'));
  await kit.worker.settle((await take({ limit: 20 })).map((claim) => settlement(claim)));
  const [waiting] = await add({ key: 'cancelled' });

  const first = await kit.begin();
  await kit.store.enqueue(first, [...all('old'), ...all('first')]);
  await kit.store.cancel(first, waiting!);
  await kit.store.cancel(first, newMessage().id);
  const others = all('second');
  expect(await kit.store.enqueue(await impatient(), others)).toEqual(idsOf(others));
});

test('a cancel whose snapshot is older than the claim does not hold up the acknowledgement', async () => {
  const [id] = await add({});
  const caller = await kit.begin();
  await caller.runner.query(`SELECT count(*) FROM ${harness.table('pending')}`);
  const [claim] = await take();
  expect(await kit.store.cancel(caller, id!)).toBe('requested');
  expect(await lockedIds()).toEqual([]);
  expect(await kit.worker.settle([settlement(claim!)])).toEqual(['Succeeded']);
});

test('repeats of an idempotency key do not wait for each other', async () => {
  const idempotency = { key: 'k', window: HOUR };
  const ids = await add({ idempotency });
  for (const caller of [await impatient(), await impatient()])
    expect(await kit.store.enqueue(caller, [newMessage({ idempotency })])).toEqual(ids);
});

test('the key of a message that was deleted by hand is free', async () => {
  await add({ key: 'k' });
  await run(`DELETE FROM ${harness.table('pending')}`);
  const ids = await add({ key: 'k' });
  expect(idsOf(await take())).toEqual(ids);
});

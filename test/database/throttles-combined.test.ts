import { batchHandler, defineEvent, defineJob, defineMessage, defineThrottle, handler, job } from 'typeorm-outbox';
import { gate, until } from '../support/harness';
import { useLedger } from '../support/ledger';
import { callSql } from '../support/sql-interface';
import { callOf, HOUR, recorder, useThrottles } from './fixtures/throttle-kit';

const t = useThrottles();
const ledger = useLedger(t);
const ONE_EACH = { perGroup: { rate: { max: 1, per: '1h' } } };
const throttle = defineThrottle('partner', ONE_EACH);

describe('with an ordering key', () => {
  test('each key keeps its order, within the limits', async () => {
    const Call = callOf({ concurrency: 2 });
    const calls = recorder();
    for (const group of 'abc') await t.fill(Call, group, 4, { orderingKey: group });

    await t.drain([calls.of(Call)]);

    for (const key of 'abc')
      expect(calls.started.filter((payload) => payload[0] === key)).toEqual([1, 2, 3, 4].map((n) => key + n));
    expect(calls.peak()).toBeLessThanOrEqual(2);
  });

  test('a head that is held back holds up its key, also for a type with no throttle, and no other key', async () => {
    const [Call, Plain] = [callOf(ONE_EACH), defineMessage<string>('plain')];
    const calls = recorder();
    const drain = () => t.drain([calls.of(Call), calls.of(Plain)]);
    await t.fill(Call, 'a', 2, { orderingKey: 'k' });
    await t.queue().enqueue(Plain, 'behind', { orderingKey: 'k' });
    await t.queue().enqueue(Plain, 'beside', { orderingKey: 'other' });

    await drain();
    expect(calls.started.splice(0).sort()).toEqual(['a1', 'beside']);

    await t.age(HOUR);
    await drain();
    expect(calls.started).toEqual(['a2', 'behind']);
  });
});

test('a held-back message keeps its key, so that it can be replaced, and it can be cancelled', async () => {
  const Call = callOf(ONE_EACH);
  const calls = recorder();
  await t.fill(Call, 'a', 1);
  const cancelled = await t.queue().enqueue(Call, 'cancelled', { group: 'a' });
  const id = await t.queue().enqueue(Call, 'old', { group: 'a', key: 'k' });
  await t.drain([calls.of(Call)]);

  expect(await t.queue().enqueue(Call, 'new', { group: 'a', key: 'k', onConflict: 'replace' })).toBe(id);
  await t.queue().cancel(cancelled);
  await t.age(HOUR);
  await t.drain([calls.of(Call)]);

  expect(calls.started).toEqual(['a1', 'new']);
});

test('a transactional handler holds its place until it commits, and a hold outlasts its rollback', async () => {
  const Call = callOf({ concurrency: 1 });
  const seen: number[] = [];
  await t.fill(Call, 'a', 4);
  const run = handler(
    Call,
    async ({ payload }, { manager, snooze }) => {
      seen.push(await ledger.balance());
      await ledger.add(manager, 1);
      if (payload === 'a3') snooze('1h', { hold: 'group' });
    },
    { transactional: true },
  );

  await t.drain([run]);

  expect({ seen, balance: await ledger.balance() }).toEqual({ seen: [0, 1, 2], balance: 2 });
});

test("a job's maxConcurrency holds on each host, and leaves the other places to others", async () => {
  const throttle = defineThrottle('partner', { concurrency: 3 });
  const Export = defineJob<string>('export', { throttle, maxConcurrency: 1 });
  const Call = defineMessage<string>('call', { throttle });
  const calls = recorder({ waits: true });
  for (const name of ['e1', 'e2', 'e3']) await t.host().jobs('autocommit').schedule(Export, name, { group: 'a' });
  await t.fill(Call, 'a', 3);

  await t.worker([job(Export, (payload) => calls.run({ payload })), calls.of(Call)]);
  await until(() => calls.started.length === 3);

  expect(calls.started.toSorted()).toEqual(['a1', 'a2', 'e1']);
  calls.endAll();
  await until(() => calls.started.length === 6);
});

test('each message of a batch counts', async () => {
  const Call = callOf({ concurrency: 3, rate: { max: 7, per: '1h' } });
  const sizes: number[] = [];
  await t.fill(Call, 'a', 10);

  await t.drain([batchHandler(Call, (messages) => void sizes.push(messages.length), { size: 5 })]);

  expect(sizes).toEqual([3, 3, 1]);
});

test("a continuation is in its job's group", async () => {
  const Next = defineJob<void>('next', { throttle });
  const First = defineJob<void>('first', { continueWith: Next });
  const next = jest.fn();
  for (const group of 'aab') await t.host().jobs('autocommit').schedule(First, undefined, { group });

  await t.drain([job(First, () => {}), job(Next, next)]);

  expect(next).toHaveBeenCalledTimes(2);
});

test("a subscription's throttle takes the event's group or tenant, and slows no other subscriber", async () => {
  const Placed = defineEvent<string>('placed');
  const [limited, free] = [recorder(), recorder()];
  const handlers = [
    handler(Placed.subscription('hook', { throttle }), limited.run),
    handler(Placed.subscription('mail'), free.run),
  ];
  await t.drain(handlers);
  for (const n of [1, 2]) {
    await t.queue().publish(Placed, `a${n}`, { group: 'a' });
    await t.queue().publish(Placed, `b${n}`, { tenantId: 'b' });
    await t.queue().publish(Placed, `c${n}`);
  }

  await t.drain(handlers);

  expect(limited.started.sort()).toEqual(['a1', 'b1', 'c1']);
  expect(free.started).toHaveLength(6);
});

test('it covers messages from before the throttle, from SQL, and with a delay', async () => {
  const calls = recorder();
  const sendFromSql = (payload: string, more: object) =>
    callSql(t.dataSource, t.table('send'), { type: 'call', payload: JSON.stringify(payload), ...more });
  await t.fill(defineMessage<string>('call'), 'a', 2);
  await t.fill(callOf(ONE_EACH), 'b', 2, { delay: '1h' });
  for (const n of [1, 2]) {
    await t.queue().enqueue(defineMessage<string>('call'), `c${n}`, { tenantId: 'c' });
    await sendFromSql(`d${n}`, { group_key: 'd' });
    await sendFromSql(`e${n}`, { tenant_id: 'e' });
  }
  await t.age(HOUR);

  await t.drain([calls.of(callOf(ONE_EACH))]);

  expect(calls.started.sort()).toEqual(['a1', 'b1', 'c1', 'd1', 'e1']);
});

test("a long snooze and an operator's retry both come back to their group", async () => {
  const Call = callOf({ perGroup: { rate: { max: 2, per: '30d' } } }, { retry: { maxAttempts: 1 } });
  const [, failed] = await t.fill(Call, 'a', 2);
  const run = jest.fn(({ payload }, context) =>
    payload === 'a1' ? context.snooze('1h') : Promise.reject(new Error()),
  );
  await t.drain([handler(Call, run)]);
  await t.age(HOUR);
  await t.host().admin.retry(failed!);

  await t.drain([handler(Call, run)]);

  expect({ runs: run.mock.calls.length, pending: await t.count('pending') }).toEqual({ runs: 2, pending: 2 });
});

test('a paused stream spends none of the rate', async () => {
  const Call = callOf({ rate: { max: 2, per: '1h' } });
  const calls = recorder();
  const { admin } = t.host();
  await t.fill(Call, 'a', 3);
  await admin.pause('default');
  await t.drain([calls.of(Call)]);
  expect(calls.started).toEqual([]);

  await admin.resume('default');
  await t.drain([calls.of(Call)]);

  expect(calls.started).toEqual(['a1', 'a2']);
});

test('a worker that stops gives up its places', async () => {
  const Call = callOf({ concurrency: 1 });
  const [hasStarted, calls] = [gate(), recorder()];
  await t.fill(Call, 'a', 2);
  const worker = await t.worker([handler(Call, () => (hasStarted.open(), gate().opened))], { shutdownTimeout: 0 });
  await hasStarted.opened;

  await worker.stop();
  await t.drain([calls.of(Call)]);

  expect(calls.started).toEqual(['a1', 'a2']);
});

test('throttled work gets its turns beside a backlog of other work that is prefetched', async () => {
  const [Call, Plain] = [callOf(), defineMessage<string>('plain')];
  const calls = recorder();
  await t.fill(Plain, 'p', 1500);
  await t.fill(Call, 'a', 5);
  const consumers = { default: { maxConcurrentHandlers: 4, prefetch: 20 } };

  await t.drain([calls.of(Call), calls.of(Plain)], { consumers });

  expect(calls.groups().lastIndexOf('a')).toBeLessThan(500);
});

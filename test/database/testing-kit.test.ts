import { defineJob, defineMessage, handler, job, type MessagingOptions } from 'typeorm-outbox';
import { createTestKit, HandlerFailures } from 'typeorm-outbox/testing';
import { until, useHarness } from '../support/harness';

const harness = useHarness();
const HOUR = 3_600_000;
const Ping = defineMessage<number>('ping');
const Flaky = defineMessage('flaky', { retry: { maxAttempts: 3, backoff: 'fixed', baseDelay: '1h', maxDelay: '1h' } });
const Nightly = defineJob('nightly');
const NEW_YEAR = '2100-01-01T12:00:00Z';

describe.each([
  ['a host that is not started', false],
  ['a started host', true],
])('with %s', (_, isStarted) => {
  async function setUp(handlers: MessagingOptions['handlers']) {
    const messaging = harness.host({ handlers, consumers: { default: {} } });
    const kit = createTestKit(messaging);
    if (isStarted) await messaging.start();
    await kit.reset({ now: NEW_YEAR });
    harness.onCleanup(() => kit.reset());
    return { kit, messaging, queue: messaging.queue('autocommit') };
  }

  test('drain runs what is due and what that causes, and leaves the host as it was', async () => {
    const countDown = handler(Ping, ({ payload }, { queue }) => payload > 0 && queue.enqueue(Ping, payload - 1));
    const { kit, queue, messaging } = await setUp([countDown]);
    await queue.enqueue(Ping, 2);
    await queue.enqueue(Ping, 0, { delay: '1h' });
    expect(await kit.drain()).toEqual({ succeeded: 3, failures: [] });
    expect(await kit.enqueued(Ping, { state: 'New' })).toMatchObject([{ payload: 0 }]);
    expect(messaging.status() !== undefined).toBe(isStarted);
  });

  test("drain rejects once with a handler's error and its stack", async () => {
    const { kit, queue } = await setUp([handler(Flaky, () => Promise.reject(new RangeError('out of stock')))]);
    const id = await queue.enqueue(Flaky, 1);
    if (isStarted) await until(async () => (await harness.get(id))?.error);
    const error = await kit.drain().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(HandlerFailures);
    expect(error.message).toContain(`'flaky' ${id}, attempt 1 (will be retried): RangeError: out of stock`);
    expect(error.cause.stack).toContain('testing-kit.test.ts');
    expect(await kit.drain()).toEqual({ succeeded: 0, failures: [] });
  });

  test('a 24-hour reminder runs after 24 hours, and not after 23', async () => {
    const { kit, queue } = await setUp([handler(Ping, () => {})]);
    await queue.enqueue(Ping, 1, { delay: '24h' });
    expect((await kit.advance('23h')).succeeded).toBe(0);
    expect((await kit.advance('1h')).succeeded).toBe(1);
  });

  test('one advance goes through each retry to the failure handler', async () => {
    const mourn = jest.fn();
    const { kit, queue } = await setUp([
      handler(Flaky, () => Promise.reject(new Error('no'))),
      handler(Flaky.failed, mourn),
    ]);
    await queue.enqueue(Flaky, 1);
    const { failures } = await kit.advance('3h', { allowFailures: true });
    expect(failures.map(({ attempt, willRetry }) => ({ attempt, willRetry }))).toEqual([
      { attempt: 1, willRetry: true },
      { attempt: 2, willRetry: true },
      { attempt: 3, willRetry: false },
    ]);
    expect(mourn).toHaveBeenCalledTimes(1);
    expect(await kit.enqueued(Flaky.failed)).toMatchObject([{ state: 'Succeeded' }]);
  });

  test('a nightly schedule runs each night at its instant, in order with delayed messages', async () => {
    const seen: unknown[] = [];
    const recurring = [{ cron: '0 2 * * *', timeZone: 'Europe/Rome', misfire: 'skip' as const }];
    const { kit, queue } = await setUp([
      job(Nightly, (_, { scheduledAt }) => seen.push(scheduledAt.toISOString()), { recurring }),
      handler(Ping, () => seen.push('ping')),
    ]);
    await queue.enqueue(Ping, 1, { delay: '30h' });
    await kit.advance('24h');
    expect(seen).toEqual(['2100-01-02T01:00:00.000Z']);
    await kit.advanceTo('2100-01-04T01:00:00Z');
    expect(seen.slice(1)).toEqual(['ping', '2100-01-03T01:00:00.000Z', '2100-01-04T01:00:00.000Z']);
  });

  test('skip is an outage, after which missed occurrences run as one', async () => {
    const run = jest.fn();
    const { kit } = await setUp([job(Nightly, run, { recurring: [{ cron: '0 2 * * *' }] })]);
    await kit.drain();
    await kit.skip('3d');
    await kit.drain();
    expect(run).toHaveBeenCalledTimes(1);
  });

  test('what this host does not handle holds nothing up', async () => {
    const { kit, queue, messaging } = await setUp([handler(Ping, () => {})]);
    await queue.enqueue(Flaky, 1, { delay: '1h' });
    await messaging.jobs('autocommit').upsertRecurring(Nightly, { cron: '* * * * * *' });
    await kit.advance('30d');
    expect((await kit.now()).getTime() - Date.parse(NEW_YEAR)).toBeGreaterThanOrEqual(720 * HOUR);
    expect(await kit.enqueued()).toMatchObject([{ type: 'flaky', state: 'New' }]);
  });

  test('reset empties the tables and gives back the real clock', async () => {
    const { kit, queue, messaging } = await setUp([handler(Flaky, () => Promise.reject(new Error('no')))]);
    await queue.enqueue(Flaky, 1);
    await messaging.drain();
    await kit.reset();
    expect((await kit.now()).getUTCFullYear()).toBeLessThan(2100);
    expect(await kit.enqueued()).toEqual([]);
    expect(await kit.drain()).toEqual({ succeeded: 0, failures: [] });
  });
});

test('a web host can look up any number of messages, oldest first, but cannot drain', async () => {
  const messaging = harness.host();
  const kit = createTestKit(messaging);
  const items = Array.from({ length: 1100 }, (_, payload) => ({ payload, entityId: payload % 550 }));
  await messaging.queue('autocommit').enqueueMany(Ping, items);
  expect((await kit.enqueued(Ping)).map(({ payload }) => payload)).toEqual(items.map(({ payload }) => payload));
  expect(await kit.enqueued(Ping, { entityId: 7 })).toMatchObject([{ payload: 7 }, { payload: 557 }]);
  expect(await kit.enqueued(Flaky)).toEqual([]);
  await expect(kit.drain()).rejects.toThrow('has no consumers');
});

test('time does not go back, and a bad duration is named', async () => {
  const kit = createTestKit(harness.host({ handlers: [handler(Ping, () => {})], consumers: { default: {} } }));
  await expect(kit.advanceTo('2001-01-01T00:00:00Z')).rejects.toThrow('is in the past');
  await expect(kit.advance('tomorrow')).rejects.toThrow('not a duration');
});

test('there is no kit in production, or for anything but a Messaging', () => {
  expect(() => createTestKit({} as never)).toThrow('createMessaging');
  const env = jest.replaceProperty(process, 'env', { ...process.env, NODE_ENV: 'production' });
  harness.onCleanup(() => env.restore());
  expect(() => createTestKit(harness.host())).toThrow('NODE_ENV');
});

import { batchHandler, defineEvent, handler, NonRetryableError, type MessagingOptions } from 'typeorm-outbox';
import { gate, until, useHarness } from '../support/harness';
import { leaveOpen } from '../support/open-transaction';

const t = useHarness();
const Changed = defineEvent<number>('changed');
const Mail = Changed.subscription('mail');
const consumers = { default: {} };
const ordered = { orderingKey: 'k' };

const publish = (version: number, options = ordered) => t.host().queue('autocommit').publish(Changed, version, options);

/** A transaction that cannot see a subscription which is stored later. */
async function openTransaction() {
  const runner = await leaveOpen(t);
  return { queue: t.host().queue(runner), commit: () => runner.commitTransaction() };
}

const subscribe = () => t.host({ consumers, handlers: [handler(Mail, () => {})] }).drain();

type Handlers = (got: number[]) => MessagingOptions['handlers'];

test.each<[string, Handlers]>([
  ['a handler', (got) => [handler(Mail, ({ payload }) => void got.push(payload))]],
  ['a transactional handler', (got) => [handler(Mail, ({ payload }) => got.push(payload), { transactional: true })]],
  [
    'a batch handler',
    (got) => [batchHandler(Mail, (all) => void got.push(...all.map(({ payload }) => payload)), { size: 5, wait: 0 })],
  ],
])('%s gets an event that was open while it subscribed before the next of its key', async (_, handlers) => {
  const early = await openTransaction();
  await early.queue.publish(Changed, 1, ordered);
  const got: number[] = [];
  // With no poll, only the later event can make the worker look for the earlier one.
  const worker = await t.worker(handlers(got), { pollInterval: '1h' });
  await early.commit();
  await worker.queue('autocommit').publish(Changed, 2, ordered);

  await until(() => got.length === 2);
  expect({ got, logs: worker.logs }).toEqual({ got: [1, 2], logs: [] });
});

test.each([
  ['a short key', 'k'],
  ['the longest key', 'k'.repeat(255)],
])('late events of %s take their places among those that wait, and spend no attempt', async (_, orderingKey) => {
  const [first, second] = [await openTransaction(), await openTransaction()];
  const items = [1, 2].map((payload) => ({ payload, orderingKey }));
  await first.queue.publishMany(Changed, items);
  await subscribe();
  await first.commit();
  await publish(3, { orderingKey });
  await second.queue.publish(Changed, 4, { orderingKey });
  await second.commit();
  await publish(5, { orderingKey });

  const got: { version: number; attempt: number }[] = [];
  const record = handler(Mail, ({ payload }, { attempt }) => void got.push({ version: payload, attempt }));
  await Promise.all([t.worker([record]), t.worker([record])]);
  await until(() => got.length === 5);
  expect(got).toEqual([1, 2, 3, 4, 5].map((version) => ({ version, attempt: 1 })));
});

test("a late event goes before a later event of another type, which the subscriber's other worker handles", async () => {
  const Closed = defineEvent<number>('closed');
  const got: number[] = [];
  const record = ({ payload }: { payload: number }) => void got.push(payload);
  const early = await openTransaction();
  await early.queue.publish(Changed, 1, ordered);
  const other = await t.worker([handler(Closed.subscription('mail'), record)], { pollInterval: '1h' });
  await t.worker([handler(Mail, record)], { pollInterval: '1h' });
  await early.commit();
  await other.queue('autocommit').publish(Closed, 2, ordered);

  await until(() => got.length > 0);
  await other.drain();
  expect(got[0]).toBe(1);
});

test('a late event does not wait for a later one that is delayed', async () => {
  const early = await openTransaction();
  await early.queue.publish(Changed, 1, ordered);
  const got = gate<{ payload: number }>();
  const worker = await t.worker([handler(Mail, got.open)]);
  await worker.queue('autocommit').publish(Changed, 2, { ...ordered, delay: '1h' });
  await until(async () => (await worker.admin.count({ type: Mail.name, parked: false })) === 1);
  await early.commit();
  expect(await got.opened).toMatchObject({ payload: 1 });
});

test('a late event does not pass a message that has failed and holds up its key', async () => {
  const early = await openTransaction();
  await early.queue.publish(Changed, 1, ordered);
  const got: number[] = [];
  const failsOnce = handler(Changed.subscription('mail', { blockKeyOnFailure: true }), ({ payload }) => {
    if (got.push(payload) === 1) throw new NonRetryableError('no');
  });
  const host = t.host({ consumers, handlers: [failsOnce] });
  await host.drain();
  await publish(2);
  await host.drain();
  await early.commit();
  await host.drain();
  expect(got).toEqual([2]);

  await host.admin.retry({ state: 'Failed' });
  await host.drain();
  expect(got).toEqual([2, 2, 1]);
});

import { defineEvent, defineMessage, handler, NonRetryableError } from 'typeorm-outbox';
import type { MessagingOptions } from 'typeorm-outbox';
import { createTestKit } from 'typeorm-outbox/testing';
import { useHarness } from '../support/harness';

const harness = useHarness();
const Placed = defineEvent<number>('placed');
const [Mail, Search] = [Placed.subscription('mail'), Placed.subscription('search')];
const Hook = defineMessage('hook');
const [mail, search] = [handler(Mail, () => {}), handler(Search, () => {})];

function setUp(handlers: MessagingOptions['handlers']) {
  const messaging = harness.host({ handlers, consumers: { default: {} } });
  const kit = createTestKit(messaging);
  harness.onCleanup(() => kit.reset());
  return { kit, messaging, queue: messaging.queue('autocommit') };
}

test.each([
  ['not started', false],
  ['started', true],
])('after a reset, a host that is %s gets each event, and the kit shows its deliveries', async (_, isStarted) => {
  const { kit, messaging, queue } = setUp([mail, search]);
  if (isStarted) await messaging.start();
  await kit.reset();
  const eventId = await queue.publish(Placed, 7, { delay: '1h' });
  expect(await kit.enqueued(Placed)).toMatchObject([{ id: eventId, payload: 7, state: 'Succeeded' }]);
  expect(await kit.enqueued(Mail)).toMatchObject([{ payload: 7, state: 'New' }]);

  expect((await kit.drain()).succeeded).toBe(0);
  expect((await kit.advance('61m')).succeeded).toBe(2);
});

test('with no reset, the first drain delivers what the test has published, once', async () => {
  const { kit, queue } = setUp([mail, handler(Search, () => Promise.reject(new NonRetryableError('no index')))]);
  await queue.publish(Placed, 1);
  expect(await kit.drain({ allowFailures: true })).toMatchObject({ succeeded: 1, failures: [{ type: Search.name }] });
  expect(await kit.drain()).toEqual({ succeeded: 0, failures: [] });
});

test('an event that nobody subscribes to is not an unhandled message', async () => {
  const { kit, queue } = setUp([handler(Hook, () => {})]);
  await queue.publish(Placed, 1);
  expect(await kit.drain()).toEqual({ succeeded: 0, failures: [] });
});

test('an idempotency key holds until the clock has passed its window', async () => {
  const { kit, queue } = setUp([handler(Hook, () => {})]);
  const send = () => queue.enqueue(Hook, null, { idempotencyKey: 'k', idempotencyWindow: '2d' });
  const first = await send();
  await kit.advance('47h');
  expect(await send()).toBe(first);
  await kit.advance('2h');
  expect(await send()).not.toBe(first);
});

test("reset forgets events, idempotency keys and an earlier test's subscriptions", async () => {
  const earlier = setUp([search]);
  await earlier.kit.reset();
  const first = await earlier.queue.publish(Placed, 1, { idempotencyKey: 'k' });

  const { kit, messaging, queue } = setUp([mail]);
  await kit.reset();
  expect(await messaging.admin.subscriptions.replay(Mail.name)).toBe(0);
  expect(await queue.publish(Placed, 2, { idempotencyKey: 'k' })).not.toBe(first);
  expect((await kit.enqueued()).map(({ type }) => type).sort()).toEqual(['placed', 'placed/mail']);
});

test('reset leaves the subscription of another host that is running', async () => {
  await harness.worker([search]);
  const { kit, queue } = setUp([mail]);
  await kit.reset();
  await queue.publish(Placed, 1);
  expect(await kit.enqueued(Search)).toHaveLength(1);
});

import { defineEvent, handler, withTenant, type CancelFilter, type SubscriptionDefinition } from 'typeorm-outbox';
import { createRecorder } from 'typeorm-outbox/testing';
import { command } from '../support/cli';
import { aborted, gate, useHarness } from '../support/harness';
import { leaveOpen } from '../support/open-transaction';

const t = useHarness();
const Due = defineEvent<number>('due');
const [Mail, Billing, Search] = ['mail', 'billing', 'search'].map((name) => Due.subscription(name));
const later = { delay: '1h' };

const queue = () => t.host().queue('autocommit');
const admin = () => t.host().admin;
const waiting = () => admin().count({ state: 'New' });

/** Stores a subscription, and runs what is due for it. */
const drain = (subscription: SubscriptionDefinition<number>) =>
  t.host({ consumers: { default: {} }, handlers: [handler(subscription, () => {})] }).drain();

async function replayedToNewSubscriber() {
  await drain(Search);
  return admin().subscriptions.replay(Search.name);
}

const openTransaction = () => leaveOpen(t);

test('cancel calls off a delayed event with its deliveries, and no other', async () => {
  for (const subscription of [Mail, Billing]) await drain(subscription);
  const [id] = [await queue().publish(Due, 1, later), await queue().publish(Due, 2, later)];
  expect({ first: await queue().cancel(id), second: await queue().cancel(id) }).toEqual({
    first: 'cancelled',
    second: 'finished',
  });
  expect(await t.get(id)).toMatchObject({ state: 'Cancelled' });
  expect(await admin().deliveries(id)).toMatchObject([{ state: 'Cancelled' }, { state: 'Cancelled' }]);
  expect({ waiting: await waiting(), replayed: await replayedToNewSubscriber() }).toEqual({ waiting: 2, replayed: 1 });
});

test.each<[string, CancelFilter]>([
  ['an entity', { entityId: 7 }],
  ['a user', { userId: 'ann' }],
  ['its definition and an entity', { type: Due, entityId: 7 }],
  ['its ordering key', { orderingKey: 'k' }],
  ['its stream', { stream: 'reminders' }],
])('cancelAll by %s calls off an event with its deliveries', async (_, filter) => {
  await drain(Mail);
  const own = { entityId: 7, userId: 'ann', orderingKey: 'k', stream: 'reminders', ...later };
  const publisher = t.host({ streams: ['reminders'] }).queue('autocommit');
  await publisher.publish(Due, 1, own);
  await publisher.publish(Due, 2, { entityId: 8, ...later });
  expect(await queue().cancelAll(filter)).toEqual({ cancelled: 2, requested: 0 });
  expect({ waiting: await waiting(), replayed: await replayedToNewSubscriber() }).toEqual({ waiting: 1, replayed: 1 });
});

test("cancelAll by a subscription leaves the event, and a tenant's leaves those of other tenants", async () => {
  await drain(Mail);
  const ids: string[] = [];
  for (const tenantId of ['acme', 'globex']) ids.push(await queue().publish(Due, 1, { tenantId, ...later }));
  expect(await queue().cancelAll({ type: Mail })).toEqual({ cancelled: 2, requested: 0 });
  expect(await withTenant('acme', () => queue().cancelAll({ type: Due }))).toEqual({ cancelled: 1, requested: 0 });
  expect(await Promise.all(ids.map(t.get))).toMatchObject([{ state: 'Cancelled' }, { state: 'Succeeded' }]);
});

test('an event that every subscriber has had is history, and one that some still wait for is not', async () => {
  await drain(Mail);
  const done = await queue().publish(Due, 1, { entityId: 7 });
  await drain(Billing);
  const open = await queue().publish(Due, 2, { entityId: 7 });
  await drain(Mail);
  expect(await queue().cancel(done)).toBe('finished');
  expect(await queue().cancelAll({ entityId: 7 })).toEqual({ cancelled: 2, requested: 0 });
  expect(await t.get(done)).toMatchObject({ state: 'Succeeded' });
  expect(await t.get(open)).toMatchObject({ state: 'Cancelled' });
});

test('a running delivery is asked to stop', async () => {
  const started = gate();
  await t.worker([handler(Mail, (_, { signal }) => (started.open(), aborted(signal)))]);
  const id = await queue().publish(Due, 1);
  await started.opened;
  expect(await queue().cancel(id)).toBe('requested');
  await t.reaches((await admin().deliveries(id))![0]!.id, 'Cancelled');
});

test('a subscription that the publisher could not see does not get the event late', async () => {
  const runner = await openTransaction();
  const id = await t.host().queue(runner).publish(Due, 1);
  await drain(Mail);
  await runner.commitTransaction();
  expect(await queue().cancel(id)).toBe('cancelled');
  await drain(Mail);
  expect(await admin().count({ type: Mail.name })).toBe(0);
});

test('a cancel may share the transaction of the publish, and a rollback undoes it', async () => {
  await drain(Mail);
  await t.dataSource.transaction(async (tx) => {
    const own = t.host().queue(tx);
    expect(await own.cancel(await own.publish(Due, 1, later))).toBe('cancelled');
  });
  const id = await queue().publish(Due, 2, later);
  const runner = await openTransaction();
  expect(await t.host().queue(runner).cancel(id)).toBe('cancelled');
  await runner.rollbackTransaction();
  expect({ waiting: await waiting(), replayed: await replayedToNewSubscriber() }).toEqual({ waiting: 1, replayed: 1 });
});

test('the deliveries of an event that is no longer kept can still be called off', async () => {
  await drain(Mail);
  const ids = [await queue().publish(Due, 1, later), await queue().publish(Due, 2, later)];
  await admin().delete(ids);
  expect(await queue().cancel(ids[0]!)).toBe('cancelled');
  expect(await waiting()).toBe(1);
  expect(await queue().cancelAll({ type: Due })).toEqual({ cancelled: 1, requested: 0 });
  expect(await queue().cancel('ffffffff-ffff-7fff-bfff-ffffffffffff')).toBe('unknown');
});

test('an operator calls off an event by its id, and a retry does not turn it into a message that nobody handles', async () => {
  await drain(Mail);
  const id = await queue().publish(Due, 1, later);
  expect(await admin().cancel(id)).toEqual({ matched: 1, changed: 1, requested: 0, skipped: 0 });
  expect(await admin().retry(id)).toMatchObject({ changed: 0, skipped: 1 });
  expect({ waiting: await waiting(), replayed: await replayedToNewSubscriber() }).toEqual({ waiting: 0, replayed: 0 });
});

test('the CLI calls off an event by its id', async () => {
  const id = await queue().publish(Due, 1, later);
  expect(await command(t.schema, 'cancel', id)).toMatchObject({ code: 0 });
  expect(await t.get(id)).toMatchObject({ state: 'Cancelled' });
});

test('a recorder answers as the database does', async () => {
  for (const each of [queue(), createRecorder().queue()]) {
    const [delayed, due] = [await each.publish(Due, 1, later), await each.publish(Due, 2)];
    await each.publish(Due, 3, later);
    expect(await each.cancel(delayed)).toBe('cancelled');
    expect(await each.cancel(due)).toBe('finished');
    expect(await each.cancelAll({ type: Due })).toEqual({ cancelled: 1, requested: 0 });
  }
});

test.each([
  ['a short', 'k'],
  ['the longest', 'k'.repeat(255)],
])('cancelAll by %s ordering key reaches the deliveries of an event that is no longer kept', async (_, orderingKey) => {
  await drain(Mail);
  for (const key of [orderingKey, 'k2', 'x/k'])
    await admin().delete(await queue().publish(Due, 1, { ...later, orderingKey: key }));

  expect(await queue().cancelAll({ type: Due, orderingKey })).toEqual({ cancelled: 1, requested: 0 });
  expect(await waiting()).toBe(2);
});

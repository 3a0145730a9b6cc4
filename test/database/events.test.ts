import { defineEvent, defineJob, defineMessage, handler, MessageHandler, NonRetryableError } from 'typeorm-outbox';
import type { Delivery, Message, MessageFailed, SubscriptionDefinition, TraceCarrier } from 'typeorm-outbox';
import { z } from 'zod';
import { gate, until, useHarness } from '../support/harness';
import { leaveOpen } from '../support/open-transaction';

const t = useHarness();
const Placed = defineEvent('order.placed', { schema: z.object({ n: z.number() }) });
const Mail = Placed.subscription('mail');
const Billing = Placed.subscription('billing');
const consumers = { default: { maxConcurrentHandlers: 1 } };

/** A host that has stored the subscription, and runs only while it is drained. */
async function subscriber(subscription: SubscriptionDefinition<{ n: number }>) {
  const got: Delivery<{ n: number }>[] = [];
  const host = t.host({ consumers, handlers: [handler(subscription, (message) => void got.push(message))] });
  await host.drain();
  return { host, got, drained: () => host.drain().then(() => got.map(({ payload }) => payload.n)) };
}

const publish = (n: number, options = {}) => t.host().queue('autocommit').publish(Placed, { n }, options);

const openTransaction = () => leaveOpen(t);

test('each subscription gets a message of its own, with the envelope, while no worker is up', async () => {
  const [mail, billing] = [await subscriber(Mail), await subscriber(Billing)];
  const web = t.host();
  const envelope = { entityId: '7', userId: 'u', tenantId: 'acme', correlationId: 'c', metadata: { a: 'é\0' } };
  const eventId = await t.dataSource.transaction((tx) => web.queue(tx).publish(Placed, { n: 1 }, envelope));

  expect(await t.get(eventId)).toMatchObject({ type: 'order.placed', state: 'Succeeded', payload: { n: 1 } });
  expect(await web.admin.count({ state: 'New' })).toBe(2);
  expect({ mail: await mail.drained(), billing: await billing.drained() }).toEqual({ mail: [1], billing: [1] });
  expect(mail.got).toMatchObject([{ ...envelope, eventId, type: 'order.placed/mail' }]);
  expect(billing.got).toMatchObject([{ ...envelope, eventId, type: 'order.placed/billing' }]);
  expect(new Set([eventId, mail.got[0].id, billing.got[0].id]).size).toBe(3);
  expect(mail.got[0].id).toMatch(/^[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
  expect(await t.get(mail.got[0].id)).toMatchObject({ eventId, state: 'Succeeded' });
});

test('an event rolls back with its transaction, and one with no subscriber is no backlog', async () => {
  await publish(1);
  expect(await t.count('pending')).toBe(0);
  const mail = await subscriber(Mail);
  const runner = await openTransaction();
  await mail.host.queue(runner).publish(Placed, { n: 2 });
  await runner.rollbackTransaction();
  expect(await mail.drained()).toEqual([]);
  expect(await t.count('body')).toBe(1);
});

test("a publisher needs neither a restart nor the streams of its event's subscribers, and wakes their workers", async () => {
  const Shipped = defineEvent<number>('shipped', { stream: 'orders' });
  const queue = t.host().queue('autocommit');
  await queue.publish(Shipped, 1);
  const got = gate<Message<number>>();
  const options = { streams: ['mail'], consumers: { mail: {} }, pollInterval: '1h' };
  await t.worker([handler(Shipped.subscription('mail', { stream: 'mail' }), got.open)], options);
  await queue.publish(Shipped, 2);
  expect(await got.opened).toMatchObject({ payload: 2, stream: 'mail' });
});

test("a subscriber's failure has its own retries and failure handler, and touches no other", async () => {
  const Flaky = Placed.subscription('flaky', { retry: { maxAttempts: 2, baseDelay: 0 } });
  const failures: MessageFailed[] = [];
  const handlers = [
    handler(Flaky, () => Promise.reject(new Error('no'))),
    handler(Flaky.failed, (f) => failures.push(f)),
  ];
  const flaky = t.host({ consumers, handlers });
  await flaky.drain();
  const mail = await subscriber(Mail);
  const eventId = await publish(1);
  await flaky.drain();
  expect(failures).toMatchObject([
    { attempts: 2, message: { eventId, type: 'order.placed/flaky', payload: { n: 1 } } },
  ]);
  expect(await mail.drained()).toEqual([1]);
});

test('workers of one subscription share its work', async () => {
  const got: number[] = [];
  const start = () => t.worker([handler(Mail, ({ payload }) => void got.push(payload.n), { transactional: true })]);
  const [first] = await Promise.all([start(), start()]);
  const numbers = Array.from({ length: 12 }, (_, n) => n);
  const ids = await first.queue('autocommit').publishMany(
    Placed,
    numbers.map((n) => ({ payload: { n } })),
  );
  await until(async () => (await t.count('pending')) === 0);
  expect(got.sort((a, b) => a - b)).toEqual(numbers);
  expect((await t.get(ids[5]))?.payload).toEqual({ n: 5 });
});

test('a handler publishes in its transaction, and the trace reaches each delivery', async () => {
  const Place = defineMessage<number>('place');
  const traces: Record<string, TraceCarrier | undefined> = {};
  const host = t.host({
    consumers,
    handlers: [
      handler(Place, ({ payload }, { queue }) => queue.publish(Placed, { n: payload }), { transactional: true }),
      handler(Mail, ({ tenantId }) => expect(tenantId).toBe('acme')),
    ],
    telemetry: {
      enqueue: ({ type }, write) => write({ from: type }),
      run: ({ message, trace }, next) => ((traces[message.type] = trace), next()),
    },
  });
  await host.queue('autocommit').enqueue(Place, 1, { tenantId: 'acme' });
  await host.drain();
  expect(traces).toEqual({ place: { from: 'place' }, 'order.placed/mail': { from: 'order.placed' } });
  expect(await host.admin.count({ state: 'Succeeded' })).toBe(3);
});

test("a delivery takes its event's due time and priority, unless its subscription has a priority of its own", async () => {
  const { host } = await subscriber(Mail);
  await subscriber(Placed.subscription('urgent', { priority: 9 }));
  const availableAt = new Date('2100-01-01T00:00:00Z');
  await publish(1, { availableAt, priority: 3 });
  const { messages } = await host.admin.list({ state: 'New' });
  expect(messages.sort((a, b) => a.priority - b.priority)).toMatchObject([
    { type: 'order.placed/mail', priority: 3, availableAt },
    { type: 'order.placed/urgent', priority: 9, availableAt },
  ]);
});

test('a subscription that requires a tenant fails a delivery that has none', async () => {
  const strict = await subscriber(Placed.subscription('strict', { requireTenant: true }));
  await publish(1);
  await publish(2, { tenantId: 'acme' });
  expect(await strict.drained()).toEqual([2]);
  expect(await strict.host.admin.failures()).toMatchObject([
    { errorMessage: expect.stringMatching(/requires a tenant/) },
  ]);
});

test.each([
  ['a short key', 'order-7'],
  ['the longest key', 'k'.repeat(255)],
])('%s orders one subscriber across events, and holds up no other subscriber or key', async (_, orderingKey) => {
  const Paid = defineEvent<{ n: number }>('order.paid');
  const seen: string[] = [];
  let isBroken = true;
  const handlers = ['mail', 'billing'].flatMap((name) =>
    [Placed, Paid].map((event) =>
      handler(event.subscription(name, { blockKeyOnFailure: true }), ({ payload }) => {
        if (name === 'mail' && payload.n === 1 && isBroken) throw new NonRetryableError('no');
        seen.push(`${name} ${payload.n}`);
      }),
    ),
  );
  const host = t.host({ consumers: { default: {} }, handlers });
  await host.drain();
  await publish(1, { orderingKey });
  await host.queue('autocommit').publishMany(
    Paid,
    [2, 3].map((n) => ({ payload: { n }, orderingKey, priority: n })),
  );
  await publish(4, { orderingKey: `${orderingKey.slice(0, -1)}x` });
  await host.drain();
  const of = (name: string) => seen.filter((line) => line.startsWith(name)).map((line) => Number(line.at(-1)));
  expect(of('billing').filter((n) => n < 4)).toEqual([1, 2, 3]);
  expect(of('mail')).toEqual([4]);

  isBroken = false;
  await host.admin.retry({ state: 'Failed' });
  await host.drain();
  expect(of('mail')).toEqual([4, 1, 2, 3]);
});

describe('a transaction that is open when a subscription is stored', () => {
  test('holds up neither the worker nor other publishers, and its events arrive once after the commit', async () => {
    const billing = await subscriber(Billing);
    await publish(0);
    const [early, stale] = [await openTransaction(), await openTransaction()];
    await billing.host.queue(early).publish(Placed, { n: 1 });

    const got: number[] = [];
    const start = () => t.worker([handler(Mail, ({ payload }) => void got.push(payload.n))]);
    const workers = await Promise.all([start(), start()]);
    await billing.host.queue(stale).publish(Placed, { n: 2 });
    await billing.host.queue(early).publish(Placed, { n: 3 });
    await early.commitTransaction();
    await stale.commitTransaction();

    await until(() => got.length >= 3);
    for (const worker of workers) await worker.drain();
    expect(got.sort()).toEqual([1, 2, 3]);
    expect((await billing.drained()).sort()).toEqual([0, 1, 2, 3]);
    expect(workers.flatMap(({ logs }) => logs)).toEqual([]);
  });

  test('is served by a drain, in order, also after another subscription has been stored', async () => {
    const runner = await openTransaction();
    const items = [1, 2, 3].map((n) => ({ payload: { n }, orderingKey: 'k', priority: n }));
    await t.host().queue(runner).publishMany(Placed, items);
    const mail = await subscriber(Mail);
    await runner.commitTransaction();
    const billing = await subscriber(Billing);
    expect({ mail: await mail.drained(), billing: await billing.drained() }).toEqual({ mail: [1, 2, 3], billing: [] });
  });

  test('does not hold up the removal of a subscription that it has delivered to', async () => {
    const { host } = await subscriber(Mail);
    await host.queue(await openTransaction()).publish(Placed, { n: 1 });
    expect(await host.admin.subscriptions.remove(Mail.name)).toBe(true);
  });
});

describe('operators', () => {
  test('see which subscriptions are live, and end one', async () => {
    const billing = await subscriber(Billing);
    await t.worker([handler(Mail, () => {})]);
    const { subscriptions } = billing.host.admin;
    expect(await subscriptions.list()).toEqual([
      { event: 'order.placed', name: 'billing', type: 'order.placed/billing', stream: 'default', live: false },
      { event: 'order.placed', name: 'mail', type: 'order.placed/mail', stream: 'default', live: true },
    ]);
    await publish(1);
    expect({
      removed: await subscriptions.remove(Billing.name),
      removedAgain: await subscriptions.remove(Billing.name),
    }).toEqual({ removed: true, removedAgain: false });
    await publish(2);
    expect(await billing.drained()).toEqual([1]);
    expect(await subscriptions.replay(Billing.name)).toBe(1);
    expect(await billing.drained()).toEqual([1, 2]);
  });

  test('replay what a subscription has not had, once, also in a race and after its deliveries are deleted', async () => {
    const deleted = await publish(-1);
    const numbers = Array.from({ length: 3 }, (_, n) => n);
    for (const n of numbers) await publish(n, { orderingKey: 'k' });
    const mail = await subscriber(Mail);
    const { admin } = mail.host;
    await admin.delete(deleted);
    await publish(3, { orderingKey: 'k' });
    expect(await mail.drained()).toEqual([3]);

    expect(await admin.subscriptions.replay(Mail.name, { since: '2100-01-01T00:00:00Z' })).toBe(0);
    const counts = await Promise.all(
      [1, 2, 3].map(() => admin.subscriptions.replay(Mail.name, { since: new Date(0) })),
    );
    expect(counts.reduce((a, b) => a + b)).toBe(3);
    expect(await mail.drained()).toEqual([3, ...numbers]);
    await admin.delete({ type: Mail.name, state: 'Succeeded' });
    expect(await admin.subscriptions.replay(Mail.name)).toBe(0);
  });

  test('replay more events than one batch holds', async () => {
    const count = t.dataSource.options.type === 'mssql' ? 101 : 1001;
    await t
      .host()
      .queue('autocommit')
      .publishMany(
        Placed,
        Array.from({ length: count }, (_, n) => ({ payload: { n } })),
      );
    const { admin } = (await subscriber(Mail)).host;
    expect(await t.count('pending')).toBe(0);
    expect(await admin.subscriptions.replay(Mail.name)).toBe(count);
    expect(await t.count('pending')).toBe(count);
  });

  test('are told of a replay that names no subscription or no instant', async () => {
    const { subscriptions } = t.host().admin;
    await expect(subscriptions.replay('order.placed')).rejects.toThrow(/no subscription of the type 'order.placed'/);
    await expect(subscriptions.replay(Mail.name, { since: 'yesterday' })).rejects.toThrow(/since: must be a Date/);
  });
});

describe('retention', () => {
  const Audited = defineEvent<null>('audited', { stream: 'audit' });
  const Other = handler(defineMessage('other'), () => {});
  const retention = { keepFor: '1ms', sweepInterval: 20, batchSize: 2 };

  test('removes events whether or not anything consumes their stream', async () => {
    for (const n of [1, 2, 3]) await publish(n);
    await t
      .host()
      .queue('autocommit')
      .publishMany(Audited, Array(3).fill({ payload: null }));
    await t.worker([Other], { retention });
    await until(async () => (await t.count('event')) === 0);
    expect(await t.count('body')).toBe(0);
    expect(await t.count('outcome')).toBe(0);
  });

  test('spares an event that is still owed to a subscription whose worker is down', async () => {
    const runner = await openTransaction();
    await t.host().queue(runner).publish(Placed, { n: 1 });
    const mail = await subscriber(Mail);
    await runner.commitTransaction();
    await t.worker([Other], { retention });
    await until(async () => (await t.count('event')) === 0);
    expect(await mail.drained()).toEqual([1]);
  });

  test.each([
    ['looks after their stream', { streams: ['audit'], retention: { keepFor: '1ms', streams: { audit: '1d' } } }],
    ['keeps messages for longer', { retention: '1d' }],
  ])('leaves them while a live worker %s', async (_, options) => {
    await t.worker([Other], options);
    const kept = await t.host().queue('autocommit').publish(Audited, null);
    await publish(1);
    await t.worker([Other], { retention });
    await until(async () => (await t.count('event')) < 2);
    expect(await t.get(kept)).toMatchObject({ state: 'Succeeded' });
  });
});

describe('a warning', () => {
  const Ping = defineMessage('ping');
  const classes = (type: typeof Ping) => {
    @MessageHandler(type)
    class Mailer {
      handle() {}
    }
    @MessageHandler(type)
    class Biller {
      handle() {}
    }
    return { Mailer, Biller };
  };

  test.each([
    ['a message type', Ping, /'ping' has a different handler in the live worker .* publish an event/],
    ['a subscription', Mail as never, /'order.placed\/mail' has a different handler .* a subscription of its own/],
  ])('tells of live workers with different classes for %s, and not of replicas', async (_, type, line) => {
    const { Mailer, Biller } = classes(type);
    await t.worker([Mailer]);
    expect((await t.worker([Mailer])).logs).toEqual([]);
    expect((await t.worker([Biller])).logs).toEqual([expect.stringMatching(line)]);
  });

  test('tells of unnamed functions in different services, and not of a deploy that changes one', async () => {
    const [mails, bills] = ['mail', 'bill'].map((name) => handler(defineMessage(name), () => {}));
    await t.worker([mails, handler(Ping, () => 1)]);
    expect((await t.worker([mails, handler(Ping, () => 2)])).logs).toEqual([]);
    expect((await t.worker([bills, handler(Ping, () => 3)])).logs).toEqual([
      expect.stringContaining('different handler'),
    ]);
  });

  test('tells of a plain handler under the name of an event, and of a subscription that has moved', async () => {
    await subscriber(Mail);
    const plain = await t.worker([handler(defineMessage('order.placed'), () => {})]);
    expect(plain.logs).toEqual([expect.stringContaining('others subscribe to it as an event')]);
    const Moved = Placed.subscription('mail', { stream: 'mail' });
    const moved = await t.worker([handler(Moved, () => {})], { streams: ['mail'], consumers: { mail: {} } });
    expect(moved.logs).toEqual([expect.stringContaining("from the stream 'default' to 'mail'")]);
    expect(await moved.admin.subscriptions.list()).toMatchObject([{ stream: 'mail', live: true }]);
  });
});

test('bad input gets a clear error, and writes nothing', async () => {
  const Clash = defineMessage<{ n: number }>('order.placed');
  const [queue, ofMail] = [[], [handler(Mail, () => {})]].map((handlers) => t.host({ handlers }).queue('autocommit'));
  const ofClash = t.host({ handlers: [handler(Clash, () => {})] }).queue('autocommit');
  const ofMailJobs = t.host({ handlers: [handler(Mail, () => {})] }).jobs('autocommit');
  const payload = { n: 1 };
  const refusals: [() => unknown, RegExp][] = [
    [() => queue.publish(Placed, { n: 'x' } as never), /Cannot publish 'order.placed': payload.n/],
    [() => queue.publish(Placed, payload, { key: 'k' } as never), /an event takes no key/],
    [() => queue.publish(Placed, payload, { orderingKey: 'k'.repeat(256) }), /longer than the limit of 255/],
    [() => queue.publish(Placed, payload, { stream: 'typo' }), /'typo' is not declared/],
    [() => queue.publishMany(Placed, [{ payload }, { payload: {} as never }]), /Cannot publish item 1/],
    [() => queue.publish(defineEvent('x', { requireTenant: true }), 1), /requires a tenant/],
    [() => queue.publish(Clash as never, payload), /takes an event definition.*enqueue\(\)/],
    [() => queue.enqueue(Placed as never, payload), /takes a message definition.*publish\(\)/],
    [() => queue.enqueue(Mail as never, payload), /A subscription can only be handled/],
    [() => ofClash.publish(Placed, payload), /know that name as a message/],
    [() => ofMail.enqueue(Clash, payload), /know that name as an event/],
    [() => ofMailJobs.schedule(defineJob(Mail.name)), /know that name as a subscription/],
    [() => t.host({ handlers: [handler(Mail, () => {}), handler(Clash, () => {})] }), /share the stored name/],
    [
      () => t.host({ handlers: [Mail, defineMessage(Mail.name)].map((d) => handler(d as never, () => {})) }),
      /share the/,
    ],
    [() => handler(Placed as never, () => {}), /handled through a subscription/],
    [() => defineEvent('a/b'), /must not hold '\/'/],
    [() => defineEvent('a', { retry: {} } as never), /unknown option 'retry'/],
    [() => Placed.subscription('a/b'), /must not hold '\/'/],
    [() => Placed.subscription('s'.repeat(200)), /longer than the limit of 200/],
    [() => Placed.subscription('s', { schema: z.any() } as never), /unknown option 'schema'/],
  ];
  for (const [call, reason] of refusals) await expect((async () => call())()).rejects.toThrow(reason);
  expect(await t.count('body')).toBe(0);
});

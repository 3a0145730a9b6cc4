import {
  BatchHandler,
  batchHandler,
  currentTenant,
  defineEvent,
  defineJob,
  defineMessage,
  defineThrottle,
  handler,
  NonRetryableError,
  type BatchContext,
  type BatchOptions,
  type Message,
  type MessageDefinition,
  type MessagingOptions,
} from 'typeorm-outbox';
import { z } from 'zod';
import { startChild } from '../support/child';
import { aborted, gate, until, useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';
import { onBabelfish } from '../support/sql-server';

const t = useHarness();
const ledger = useLedger(t);
const Changed = defineMessage<number>('changed', { retry: { maxAttempts: 2, baseDelay: 0 } });
const queue = () => t.host().queue('autocommit');
const upTo = (count: number) => Array.from({ length: count }, (_, n) => n);
const enqueue = (count: number, optionsOf = (_: number) => ({}), type: MessageDefinition<number> = Changed) =>
  queue().enqueueMany(
    type,
    upTo(count).map((n) => ({ payload: n, ...optionsOf(n) })),
  );
const payloads = (messages: Message<number>[]) => messages.map(({ payload }) => payload);
const succeeded = () => t.count('outcome', `state = 'Succeeded'`);

type Act = (messages: Message<number>[], context: BatchContext) => unknown;

/** A handler, and the payloads of each of its calls. */
function indexer(options: BatchOptions, act: Act = () => undefined, type: MessageDefinition<number> = Changed) {
  const calls: number[][] = [];
  const index = batchHandler(type, (all, context) => (calls.push(payloads(all)), act(all, context)), options);
  return { calls, index };
}

async function drain(handlers: object[], options: Partial<MessagingOptions> = {}) {
  const host = t.host({ handlers, consumers: { default: {} }, ...options });
  await host.drain();
  return host;
}

/** Resolves once a batch of three is running in a worker. It runs until it is aborted or let go. */
async function running(options: Partial<BatchOptions> = {}, host: Partial<MessagingOptions> = {}, type = Changed) {
  const [started, finish] = [gate<BatchContext>(), gate()];
  const ids = await enqueue(3, undefined, type);
  const act: Act = async (messages, context) => {
    if (options.transactional) await ledger.add(context.manager, messages.length);
    started.open(context);
    await Promise.race([finish.opened, aborted(context.signal)]);
  };
  const { calls, index } = indexer({ size: 3, ...options }, act, type);
  const worker = await t.worker([index], host);
  return { ids, calls, worker, finish, context: await started.opened };
}

describe('what a batch holds', () => {
  test('at most `size` messages, in the order of priority, in one slot', async () => {
    await enqueue(7, (n) => ({ priority: n === 6 ? 1 : 0 }));
    const { calls, index } = indexer({ size: 3 });

    await drain([index], { consumers: { default: { maxConcurrentHandlers: 1 } } });

    expect(calls).toEqual([[6, 0, 1], [2, 3, 4], [5]]);
  });

  test('it starts when it is full, and what is left stays New for `wait`', async () => {
    const { calls, index } = indexer({ size: 3, wait: '1h' });
    await enqueue(5);
    await t.worker([index]);
    await until(async () => (await succeeded()) === 3);
    expect({ calls, unclaimed: await t.count('pending', 'token IS NULL') }).toEqual({
      calls: [[0, 1, 2]],
      unclaimed: 2,
    });

    await queue().enqueue(Changed, 5);

    await until(() => calls.length === 2);
    expect(calls[1]).toEqual([3, 4, 5]);
  });

  test('it starts when the oldest has been due for `wait`, with no poll', async () => {
    const { calls, index } = indexer({ size: 100, wait: ' 150 ms ' });
    const [id] = await enqueue(2);
    await t.worker([index], { pollInterval: '1h' });

    const { createdAt, finishedAt } = await t.reaches(id, 'Succeeded');

    expect(calls).toEqual([[0, 1]]);
    expect(finishedAt!.getTime() - createdAt.getTime()).toBeGreaterThanOrEqual(149);
  });

  test('a drain does not wait', async () => {
    await enqueue(2);
    await drain([indexer({ size: 100, wait: '1h' }).index]);
    expect(await succeeded()).toBe(2);
  });

  test.each([
    [false, ['even 0,2', 'odd 1,3']],
    [true, ['undefined 0,1,2,3']],
  ])("one tenant's messages (acrossTenants: %s)", async (acrossTenants, expected) => {
    await enqueue(4, (n) => ({ tenantId: n % 2 ? 'odd' : 'even' }));
    const seen: string[] = [];

    await drain([indexer({ size: 9, acrossTenants }, (all) => seen.push(`${currentTenant()} ${payloads(all)}`)).index]);

    expect(seen.sort()).toEqual(expected);
  });

  test('a worker keeps only a few batches of a claim that holds many tenants', async () => {
    await enqueue(100, (n) => ({ tenantId: `t${n}` }));
    const finish = gate();
    const { calls, index } = indexer({ size: 100 }, () => finish.opened);
    await t.worker([index], { consumers: { default: { maxConcurrentHandlers: 1 } } });

    await until(async () => calls.length === 1 && (await t.count('pending', 'token IS NOT NULL')) === 16);
    finish.open();

    await until(async () => (await t.count('outcome', 'attempts = 1')) === 100);
    expect(calls.flat().sort((a, b) => a - b)).toEqual(upTo(100));
  });

  test('one message of an ordering key', async () => {
    await enqueue(6, (n) => ({ orderingKey: `k${n % 2}` }));
    const { calls, index } = indexer({ size: 10 });

    await drain([index]);

    for (const call of calls) expect(new Set(call.map((n) => n % 2)).size).toBe(call.length);
    expect([0, 1].map((key) => calls.flat().filter((n) => n % 2 === key))).toEqual([
      [0, 2, 4],
      [1, 3, 5],
    ]);
  });

  test('no more messages than a throttle lets start', async () => {
    const Limited = defineMessage<number>('limited', { throttle: defineThrottle('api', { concurrency: 4 }) });
    await enqueue(10, undefined, Limited);
    const { calls, index } = indexer({ size: 100 }, undefined, Limited);

    await drain([index]);

    expect({ largestBatch: Math.max(...calls.map((call) => call.length)), handled: calls.flat() }).toEqual({
      largestBatch: 4,
      handled: upTo(10),
    });
  });

  test('long payloads, read when it starts', async () => {
    const Document = defineMessage<string>('document');
    const texts = upTo(3).map((n) => String(n).repeat(200_000));
    await queue().enqueueMany(
      Document,
      texts.map((payload) => ({ payload })),
    );
    const seen: string[] = [];

    await drain([batchHandler(Document, (all) => seen.push(...all.map(({ payload }) => payload)), { size: 500 })]);

    expect(seen.sort().every((text, n) => text === texts[n]) && seen.length).toBe(3);
  });

  test('the deliveries of a subscription, for a class', async () => {
    const Placed = defineEvent<number>('placed');
    const Search = Placed.subscription('search');
    const seen: unknown[] = [];
    @BatchHandler(Search, { size: 10 })
    class Indexer {
      handle(messages: { eventId: string }[]) {
        seen.push(messages.map(({ eventId }) => eventId));
      }
    }
    await drain([Indexer]);
    const ids = await queue().publishMany(Placed, [{ payload: 1 }, { payload: 2 }]);

    await drain([Indexer]);

    expect(seen).toEqual([ids]);
  });
});

/** Each of them may have to run alone, which takes Babelfish over a minute for 500. */
const MANY = onBabelfish ? 50 : 500;

describe.each([false, true])(`one bad message among ${MANY} ends only itself (transactional: %s)`, (transactional) => {
  const size = MANY;

  test('when it is passed to fail, and the others run once', async () => {
    const ids = await enqueue(size);
    const { calls, index } = indexer({ size, transactional }, (all, { fail }) => {
      for (const message of all) if (message.payload === 7) fail(message, new Error('bad'));
    });

    await drain([index]);

    expect({ calls, succeeded: await succeeded() }).toEqual({ calls: [upTo(size), [7]], succeeded: size - 1 });
    expect(await t.get(ids[7])).toMatchObject({ state: 'Failed', attempts: 2, error: { message: 'bad' } });
  });

  test('when it throws, since each has its last attempt alone', async () => {
    const ids = await enqueue(size);
    const { calls, index } = indexer({ size, transactional }, async (all, { manager }) => {
      if (transactional) await ledger.add(manager, all.length);
      if (payloads(all).includes(7)) throw new Error('bad');
    });

    await drain([index]);

    expect(calls).toHaveLength(1 + size);
    expect(await succeeded()).toBe(size - 1);
    expect(await t.get(ids[7])).toMatchObject({ state: 'Failed' });
    expect(await ledger.balance()).toBe(transactional ? size - 1 : 0);
  });

  test('when it fails its schema, and the handler never sees it', async () => {
    const ids = await enqueue(size);
    const Checked = defineMessage('changed', { schema: z.number().refine((n) => n !== 7) });
    const { calls, index } = indexer({ size, transactional }, undefined, Checked);

    await drain([index]);

    expect(calls.map((call) => call.length)).toEqual([size - 1]);
    expect(await succeeded()).toBe(size - 1);
    expect(await t.get(ids[7])).toMatchObject({ state: 'Failed', attempts: 1 });
  });
});

test(`one message among ${MANY} that kills the process ends only itself`, async () => {
  const ids = await enqueue(MANY);
  let deaths = 0;

  for (const isDone = async () => (await t.count('pending')) === 0; !(await isDone());) {
    const child = startChild(t, `${__dirname}/fixtures/poisoned-batch.ts`);
    let hasDied = false;
    void child.exited.then(() => (hasDied = true));
    await until(async () => hasDied || (await isDone()));
    deaths += Number(hasDied);
  }

  expect(await t.get(ids[7])).toMatchObject({ state: 'Failed', attempts: 2 });
  // The first claim is not charged.
  expect({ succeeded: await succeeded(), deaths }).toEqual({ succeeded: MANY - 1, deaths: 3 });
});

test('an error that forbids a retry does not end the messages that only shared the call', async () => {
  const ids = await enqueue(5);
  const { index } = indexer({ size: 5 }, (all) => {
    if (payloads(all).includes(3)) throw new NonRetryableError('bad');
  });

  await drain([index]);

  expect(await succeeded()).toBe(4);
  expect((await t.get(ids[3]))!.state).toBe('Failed');
});

describe('a transactional batch', () => {
  test('commits its writes, what it enqueues and the failure of one together', async () => {
    const Next = defineMessage<number>('next');
    await enqueue(3);
    const act: Act = async ([first, ...rest], { manager, queue, fail }) => {
      fail(first, new NonRetryableError('bad'));
      await ledger.add(manager, rest.length);
      await queue.enqueue(Next, 1);
    };

    await drain([indexer({ size: 3, transactional: true }, act).index]);

    expect(await ledger.balance()).toBe(2);
    expect(await succeeded()).toBe(2);
    expect(await t.count('pending')).toBe(1);
  });

  test('commits nothing if one claim is lost, and the others keep their attempt', async () => {
    const { ids, calls, finish } = await running({ transactional: true });
    await t.dataSource.query(`DELETE FROM ${t.table('pending')} WHERE id = '${ids[1]}'`);

    finish.open();

    await until(async () => (await succeeded()) === 2);
    expect({ calls, balance: await ledger.balance() }).toEqual({ calls: [upTo(3), [0, 2]], balance: 2 });
    expect(await t.get(ids[0])).toMatchObject({ attempts: 1, errors: [] });
  });
});

describe('for a batch', () => {
  test('a cancel aborts the call only once all of its messages are cancelled', async () => {
    const { ids, context } = await running();
    for (const id of ids.slice(1)) expect(await queue().cancel(id)).toBe('requested');
    expect(context.signal.aborted).toBe(false);

    await queue().cancel(ids[0]);

    for (const id of ids) await t.reaches(id, 'Cancelled');
    expect(context.signal.aborted).toBe(true);
  });

  test('a message that is cancelled during the call succeeds with it, and is not retried', async () => {
    const { ids, context, finish, calls } = await running();
    for (const id of ids.slice(1)) await queue().cancel(id);
    context.fail({ id: ids[2] }, new Error('bad'));

    finish.open();

    await Promise.all([t.reaches(ids[1], 'Succeeded'), t.reaches(ids[2], 'Cancelled')]);
    expect(calls).toHaveLength(1);
  });

  test('one timeout fails the attempt of all, and rolls it back', async () => {
    const Slow = defineMessage<number>('slow', { timeout: 300, retry: { maxAttempts: 1 } });
    const { ids } = await running({ transactional: true }, {}, Slow);

    for (const id of ids) expect((await t.reaches(id, 'Failed')).error).toMatchObject({ name: 'TimeoutError' });
    expect(await ledger.balance()).toBe(0);
  });

  test('a shutdown that can wait no longer gives all back, with no attempt spent', async () => {
    const { ids, worker, context } = await running();
    context.fail({ id: ids[0] }, new Error('the socket was closed'));

    await worker.stop();

    for (const id of ids) expect(await t.get(id)).toMatchObject({ state: 'New', attempts: 0, errors: [] });
  });

  test('a snooze puts all back', async () => {
    const ids = await enqueue(2);
    await drain([indexer({ size: 2 }, (_, { snooze }) => snooze('1h')).index]);
    for (const id of ids) expect(await t.get(id)).toMatchObject({ state: 'New', attempts: 0 });
  });

  test('middleware runs once, and onError, events and MessageFailed come for each message', async () => {
    const ids = await enqueue(3, () => ({ tenantId: 'acme' }));
    const [wrapped, errors, notices] = [[], [], []] as unknown[][];
    const error = new NonRetryableError('bad');
    const { index } = indexer({ size: 3 }, (all, { fail }) => all.slice(1).forEach((one) => fail(one, error)));

    const { events } = await drain([index, handler(Changed.failed, ({ payload }) => notices.push(payload))], {
      middleware: (message, _, next) => (message.type === 'changed' && wrapped.push(message.id), next()),
      onError: (thrown, { message, willRetry }) =>
        errors.push({ thrown, id: message.id, willRetry, tenant: currentTenant() }),
    });

    expect(wrapped).toEqual([ids[0]]);
    expect(errors).toEqual(ids.slice(1).map((id) => ({ thrown: error, id, willRetry: false, tenant: 'acme' })));
    expect(notices).toHaveLength(2);
    const ofEach = ids.map((id) => events.flatMap((event) => ('id' in event && event.id === id ? event.type : [])));
    expect(ofEach.map(String)).toEqual(['started,succeeded', 'started,failed', 'started,failed']);
  });

  test('the dispatcher makes a batch of one, and rejects with its failure', async () => {
    const { calls, index } = indexer({ size: 9 }, ([one], { fail }) => fail(one, new Error('bad')));
    await expect(t.host({ handlers: [index] }).dispatcher.send(Changed, 1)).rejects.toThrow('bad');
    expect(calls).toEqual([[1]]);
  });
});

describe('mistakes', () => {
  test('fail refuses a message of another batch, and any once the call has ended', async () => {
    const { ids, context, finish } = await running();
    const other = await queue().enqueue(Changed, 9, { delay: '1h' });
    expect(() => context.fail({ id: other }, new Error())).toThrow('it is not in this batch');
    expect(() => context.fail(undefined as never, new Error())).toThrow('it is not in this batch');

    finish.open();

    await t.reaches(ids[0], 'Succeeded');
    expect(() => context.fail({ id: ids[0] }, new Error())).toThrow('the call of its batch has ended');
  });

  test.each([
    [{}, 'size'],
    [{ size: 0 }, 'size'],
    [{ size: 1.5 }, 'size'],
    [{ size: 5001 }, '5000'],
    [{ size: 1, wait: -1 }, 'wait'],
    [{ size: 1, wait: '2h' }, 'wait'],
    [{ size: 1, wiat: 1 }, 'wiat'],
  ])('the options %j are refused', (options, cause) => {
    expect(() => batchHandler(Changed, () => {}, options as never)).toThrow(cause);
  });

  test('a job cannot be handled in batches, nor a type in batches and singly', async () => {
    expect(() => batchHandler(defineJob('task') as never, () => {}, { size: 1 })).toThrow(
      'cannot be handled in batches',
    );
    await expect(t.worker([indexer({ size: 1 }).index, handler(Changed, () => {})])).rejects.toThrow(/batch/);
  });
});

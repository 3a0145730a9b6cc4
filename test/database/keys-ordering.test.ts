import { defineMessage, handler, NonRetryableError, RetryAfterError, type HandlerContext } from 'typeorm-outbox';
import type { IMessageQueue, Message } from 'typeorm-outbox';
import { startChild } from '../support/child';
import { gate, until, useHarness } from '../support/harness';
import { testLocking } from '../support/sql-server';
import { openTransaction } from './fixtures/open-transaction';

const t = useHarness();
const DOOMED_WORKER = `${__dirname}/fixtures/doomed-worker.ts`;
const queue = () => t.host({ streams: ['other'] }).queue('autocommit');
const Step = defineMessage<number>('step');
const Strict = defineMessage<number>('strict', { blockKeyOnFailure: true });
const steps = (payloads: number[], to: IMessageQueue = queue(), type = Step) =>
  to.enqueueMany(
    type,
    payloads.map((payload) => ({ payload, orderingKey: 'k' })),
  );

/** Handlers that note each start, and then do what the test says. */
function recorder(act: (payload: number, context: HandlerContext) => unknown = () => {}) {
  const ran: number[] = [];
  const run = ({ payload }: Message<number>, context: HandlerContext) => (ran.push(payload), act(payload, context));
  const handlers = [handler(Step, run), handler(Strict, run)];
  const drain = () => t.host({ handlers, streams: ['other'], consumers: { default: {}, other: {} } }).drain();
  return { ran, handlers, drain };
}

test('six messages of one transaction keep their order on three workers, though the first fails once', async () => {
  const { ran, handlers } = recorder((n, { attempt }) => n === 1 && attempt === 1 && Promise.reject(new Error()));
  for (const prefetch of [0, 0, 20]) await t.worker(handlers, { consumers: { default: { prefetch } } });

  const last = await t.dataSource.transaction(async (tx) => {
    const inTransaction = t.host().queue(tx);
    await steps([1, 2, 3], inTransaction);
    const rest = [4, 5, 6].map((n) =>
      inTransaction.enqueue(n === 5 ? Strict : Step, n, { orderingKey: 'k', priority: n }),
    );
    return (await Promise.all(rest))[2]!;
  });
  await t.reaches(last, 'Succeeded');

  expect(ran).toEqual([1, 1, 2, 3, 4, 5, 6]);
});

test.each<[string, (context: HandlerContext) => unknown]>([
  ['waits to retry', () => Promise.reject(new RetryAfterError('later', '1h'))],
  ['is snoozed', (context) => context.snooze('1h')],
])('a head that %s holds up its own key and nothing else', async (_, act) => {
  const { ran, drain } = recorder((n, context) => n === 1 && act(context));
  const [head] = await steps([1, 2]);
  const others = [{ orderingKey: 'K' }, { orderingKey: 'k ' }, { orderingKey: 'k', stream: 'other' }, {}];
  for (const options of others) await queue().enqueue(Step, 3, options);

  await drain();
  expect(ran.sort()).toEqual([1, 3, 3, 3, 3]);

  await queue().cancel(head!);
  await drain();
  expect(ran.at(-1)).toBe(2);
});

test('a delayed message holds up those behind it', async () => {
  const { ran, drain } = recorder();
  await steps([1]);
  await queue().enqueue(Step, 2, { orderingKey: 'k', delay: '1h' });
  await steps([3]);

  await drain();

  expect(ran).toEqual([1]);
});

test('the next runs after a head that fails for good, and after one that is cancelled before or during its run', async () => {
  const { ran, drain } = recorder(async (n, context) => {
    if (n === 2) throw new NonRetryableError();
    if (n !== 3) return;
    await context.queue.cancel(ids[2]!);
    await until(() => context.signal.aborted);
  });
  const ids = await steps([1, 2, 3, 4, 5]);
  await queue().cancel(ids[0]!);
  await queue().cancel(ids[3]!);

  await drain();

  expect(ran).toEqual([2, 3, 5]);
});

test('the head of a killed worker runs again before the rest', async () => {
  const ids = await steps([1, 2, 3]);
  const doomed = startChild(t, DOOMED_WORKER);
  await doomed.says('running');
  await doomed.kill();
  const { ran, handlers } = recorder();

  await t.worker(handlers);
  await t.reaches(ids[2]!, 'Succeeded');

  expect(ran).toEqual([1, 2, 3]);
  expect(await t.get(ids[0]!)).toMatchObject({ attempts: 2 });
});

test('more keys than one round can start are all served without a poll', async () => {
  const { ran, handlers } = recorder();
  const items = Array.from({ length: 1000 }, (_, payload) => ({ payload, orderingKey: `k${payload % 500}` }));
  await queue().enqueueMany(Step, items);

  await t.worker(handlers, { consumers: { default: { prefetch: 1000 } }, pollInterval: '1h' });
  await until(() => ran.length === 1000);

  expect(ran.filter((n) => n < 500 && ran.indexOf(n) > ran.indexOf(n + 500))).toEqual([]);
});

describe('blockKeyOnFailure', () => {
  async function blocked() {
    let hasFailed = false;
    const run = recorder(() => {
      if (hasFailed) return;
      hasFailed = true;
      throw new NonRetryableError();
    });
    const [head] = await steps([1, 2], queue(), Strict);
    await run.drain();
    await steps([3]);
    await run.drain();
    expect(run.ran).toEqual([1]);
    return { ...run, head: head! };
  }

  test('holds the key until an operator retries the head, which then goes first', async () => {
    const { ran, drain, head } = await blocked();

    await t.host().admin.retry(head);
    await drain();

    expect(ran).toEqual([1, 1, 2, 3]);
  });

  test('holds the key until the head is cancelled', async () => {
    const { ran, drain, head } = await blocked();

    expect(await queue().cancel(head)).toBe('cancelled');
    await drain();

    expect({ ran, headState: (await t.get(head))!.state }).toEqual({ ran: [1, 2, 3], headState: 'Cancelled' });
  });

  test('keeps the head from retention', async () => {
    const { handlers, head } = await blocked();
    const later = await queue().enqueue(Step, 4);

    await t.worker(handlers, { retention: { keepFor: 1, sweepInterval: 20 } });
    await until(async () => !(await t.get(later)));

    expect(await t.get(head)).toMatchObject({ state: 'Failed' });
  });
});

describe('open transactions', () => {
  test('one that enqueued first and commits last stalls nothing, and goes before those still waiting', async () => {
    const [started, finish] = [gate(), gate()];
    const { ran, handlers } = recorder((n) => n === 4 && (started.open(), finish.opened));
    await t.worker(handlers);
    const slow = await openTransaction(t);
    await steps([1, 2], slow.queue);

    const ids = await steps([3, 4, 5]);
    await started.opened;
    await slow.commit();
    finish.open();
    await t.reaches(ids[2]!, 'Succeeded');

    expect(ran).toEqual([3, 4, 1, 2, 5]);
  });

  test('a message that commits after its head has finished still runs', async () => {
    const [started, finish] = [gate(), gate()];
    const { ran, handlers } = recorder(() => (started.open(), finish.opened));
    await t.worker(handlers);
    const [head] = await steps([1]);
    await started.opened;
    const slow = await openTransaction(t);
    const [next] = await steps([2], slow.queue);

    finish.open();
    await t.reaches(head!, 'Succeeded');
    await slow.commit();
    await t.reaches(next!, 'Succeeded');

    expect(ran).toEqual([1, 2]);
  });

  testLocking.each([
    ['commit', [1, 3]],
    ['rollback', [1, 2, 3]],
  ] as const)('a cancel of the next message stalls no acknowledgement, and then comes its %s', async (end, order) => {
    const [started, finish] = [gate(), gate()];
    const { ran, handlers } = recorder(() => (started.open(), finish.opened));
    await t.worker(handlers);
    const ids = await steps([1, 2, 3]);
    await started.opened;
    const slow = await openTransaction(t);
    await slow.queue.cancel(ids[1]!);

    finish.open();
    await t.reaches(ids[0]!, 'Succeeded');
    await t.reaches(await queue().enqueue(Step, 0), 'Succeeded');
    await slow[end]();
    await t.reaches(ids[2]!, 'Succeeded');

    expect(ran.filter(Boolean)).toEqual(order);
  });
});

test.each([false, true])(
  "enqueues that race their head's finish all run, with transactional %s",
  async (transactional) => {
    const runs = Array.from({ length: 4 }, () => Array.from({ length: 25 }, () => gate()));
    const Racer = defineMessage<[number, number]>('racer');
    const handlers = [handler(Racer, ({ payload: [key, n] }) => runs[key]![n]!.open(), { transactional })];
    await t.worker(handlers);
    await t.worker(handlers);
    const web = queue();

    // Each enqueue leaves as its predecessor's acknowledgement does, and nothing else would wake a stranded key.
    await Promise.all(
      runs.map(async (ofKey, key) => {
        for (const [n, { opened }] of ofKey.entries()) {
          await web.enqueue(Racer, [key, n], { orderingKey: `k${key}` });
          await opened;
        }
      }),
    );

    await until(async () => (await t.count('pending')) === 0);
    expect(await t.count('message', `state = 'Succeeded' AND attempts = 1`)).toBe(100);
  },
);

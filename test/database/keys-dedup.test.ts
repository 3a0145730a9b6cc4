import { setImmediate as turn } from 'node:timers/promises';
import { defineJob, defineMessage, handler, RetryAfterError, ValidationError } from 'typeorm-outbox';
import { startChild } from '../support/child';
import { gate, until, useHarness } from '../support/harness';
import { openTransaction } from './fixtures/open-transaction';
import { testLocking } from '../support/sql-server';

const t = useHarness();
const DOOMED_WORKER = `${__dirname}/fixtures/doomed-worker.ts`;
const queue = () => t.host().queue('autocommit');
const Step = defineMessage<number>('step');
const key = 'k';
const modes = ['ignore', 'replace'] as const;

function recorder(act: (payload: number) => unknown = () => {}) {
  const ran: number[] = [];
  const handlers = [handler(Step, ({ payload }) => (ran.push(payload), act(payload)))];
  return { ran, handlers, drain: () => t.host({ handlers, consumers: { default: {} } }).drain() };
}

test("'ignore' is the default, and returns the id of the message that waits", async () => {
  const id = await queue().enqueue(Step, 1, { key, delay: '1h' });
  const before = await t.get(id);

  expect(await queue().enqueue(Step, 2, { key })).toBe(id);
  expect(await t.get(id)).toEqual(before);
  expect(await t.count('message')).toBe(1);
});

test("'replace' swaps the payload and the due time, later or sooner", async () => {
  const { ran, drain } = recorder();
  const availableAt = new Date('2999-01-01');
  const id = await queue().enqueue(Step, 1, { key });

  expect(await queue().enqueue(Step, 2, { key, onConflict: 'replace', availableAt })).toBe(id);
  await drain();
  expect(await t.get(id)).toMatchObject({ state: 'New', payload: 2, availableAt });

  await queue().enqueue(Step, 3, { key, onConflict: 'replace' });
  await drain();
  expect(ran).toEqual([3]);
});

test('a due message keeps its place in line when it is replaced with no delay', async () => {
  const { ran, handlers } = recorder();
  await queue().enqueue(Step, 1, { key, availableAt: new Date('2020-01-01') });
  await queue().enqueue(Step, 2);
  await queue().enqueue(Step, 3, { key, onConflict: 'replace' });

  await t.host({ handlers, consumers: { default: { maxConcurrentHandlers: 1 } } }).drain();

  expect(ran).toEqual([3, 2]);
});

test('keys are exact, and each type has its own', async () => {
  const keys = ['k', 'K', 'k ', ' k', 'é', 'e\u0301', "k'; --", '😀', '😁', 'x'.repeat(255), `${'x'.repeat(254)}y`];
  const items = keys.map((key) => ({ payload: 1, key }));
  const ids = await queue().enqueueMany(Step, items);
  const jobs = t.host().jobs('autocommit');
  const schedule = () => jobs.schedule(defineJob('job'), undefined, { key });

  expect(await queue().enqueueMany(Step, items)).toEqual(ids);
  expect(await schedule()).toBe(await schedule());
  expect(await t.count('message')).toBe(keys.length + 1);
  expect((await Promise.all(ids.map(t.get))).map((message) => message!.key)).toEqual(keys);
});

test('a cancelled message frees its key', async () => {
  const id = await queue().enqueue(Step, 1, { key });
  await queue().cancel(id);

  expect(await t.get(await queue().enqueue(Step, 2, { key }))).toMatchObject({ state: 'New', payload: 2 });
});

test.each([
  ['ignore', 1],
  ['replace', 4],
] as const)('duplicates inside one enqueueMany follow %s', async (onConflict, payload) => {
  const keyed = (payload: number, key: string) => ({ payload, key, onConflict });
  const ids = await queue().enqueueMany(Step, [keyed(1, 'z'), { payload: 2 }, keyed(3, 'a'), keyed(4, 'z')]);

  expect(ids[3]).toBe(ids[0]);
  expect(await t.count('message')).toBe(3);
  expect(await Promise.all(ids.map(t.get))).toMatchObject([{ payload }, { payload: 2 }, { payload: 3 }, { payload }]);
});

test.each(modes)(
  'a running message swallows no new one under %s, and its retry waits beside it',
  async (onConflict) => {
    const [started, finish] = [gate(), gate()];
    const { handlers } = recorder(async () => {
      started.open();
      await finish.opened;
      throw new RetryAfterError('later', '1h');
    });
    await t.worker(handlers);
    const first = await queue().enqueue(Step, 1, { key });
    await started.opened;

    const second = await queue().enqueue(Step, 2, { key, onConflict, delay: '1h' });
    finish.open();

    expect(await t.reaches(first, 'New')).toMatchObject({ payload: 1, attempts: 1 });
    expect(second).not.toBe(first);
    expect(await queue().enqueue(Step, 3, { key })).toBe(second);
  },
);

test("a killed worker's messages are recovered while a twin holds the key of one", async () => {
  const lost = await queue().enqueueMany(Step, [{ payload: 1, key }, { payload: 2 }]);
  const doomed = startChild(t, DOOMED_WORKER);
  await doomed.says('running');
  await doomed.kill();
  const twin = await queue().enqueue(Step, 3, { key, delay: '1h' });

  await t.worker(recorder().handlers);

  for (const id of lost) expect(await t.reaches(id, 'Succeeded')).toMatchObject({ attempts: 2 });
  expect(await t.get(twin)).toMatchObject({ state: 'New', attempts: 0 });
});

testLocking.each([
  ['ignore', 'commit', 1],
  ['replace', 'commit', 2],
  ['replace', 'rollback', 1],
] as const)("under %s, the message that waits runs only after the caller's %s", async (onConflict, end, payload) => {
  const { ran, drain } = recorder();
  await queue().enqueue(Step, 1, { key });
  await queue().enqueue(Step, 0);
  const tx = await openTransaction(t);
  await tx.queue.enqueue(Step, 2, { key, onConflict });

  await drain();
  expect(ran).toEqual([0]);
  await tx[end]();
  await drain();

  expect(ran).toEqual([0, payload]);
});

test.each([
  ['commit', 'commit', 1],
  ['commit', 'rollback', 1],
  ['rollback', 'commit', 2],
] as const)('two transactions that race on a key leave one message after %s and %s', async (endA, endB, payload) => {
  const [a, b] = [await openTransaction(t), await openTransaction(t)];
  await a.queue.enqueue(Step, 1, { key });
  const racing = b.queue.enqueue(Step, 2, { key });
  await t.dataSource.query('SELECT 1');

  await a[endA]();
  const id = await racing;
  await b[endB]();

  expect({ payload: (await t.get(id))!.payload, messages: await t.count('message') }).toEqual({ payload, messages: 1 });
});

test.each(modes)(
  'bulk enqueues with overlapping keys in opposite orders do not deadlock under %s',
  async (onConflict) => {
    const items = Array.from({ length: 300 }, (_, payload) => ({ payload, key: `k${payload}`, onConflict }));
    const host = t.host();
    const write = (some: typeof items) => t.dataSource.transaction((tx) => host.queue(tx).enqueueMany(Step, some));

    for (let round = 0; round < 2; round++) {
      const [forward, backward] = await Promise.all([write(items), write(items.toReversed())]);
      expect(backward.reverse()).toEqual(forward);
    }
    expect(await t.count('message')).toBe(300);
  },
);

test('an enqueue that meets the claim of its key loses no work', async () => {
  const ranWith = new Map<string, number>();
  const lastWritten = new Map<string, number>();
  const handlers = [handler(Step, ({ id, payload }) => ranWith.set(id, payload))];
  await t.worker(handlers, { pollInterval: 1 });
  const web = queue();

  for (let n = 0; n < 150; n++) lastWritten.set(await web.enqueue(Step, n, { key, onConflict: 'replace' }), n);
  await until(async () => (await t.count('pending')) === 0);

  expect(ranWith).toEqual(lastWritten);
});

testLocking.each(modes)('a key that callers keep busy with %s still runs', async (onConflict) => {
  const { ran, handlers } = recorder();
  const host = t.host();
  let turns = 0;
  let isOver = false;
  const callers = [1, 2, 3, 4].map(async () => {
    while (!isOver) {
      await t.dataSource.transaction(async (tx) => {
        await host.queue(tx).enqueue(Step, ++turns, { key, onConflict });
        // Holds the key while the other callers queue up for it.
        for (let i = 0; i < 20; i++) await tx.query('SELECT 1').then(() => turn());
      });
    }
  });
  t.onCleanup(() => ((isOver = true), Promise.all(callers)));
  await until(() => turns > 8);

  await t.worker(handlers, { pollInterval: 250, notifications: false });
  await until(() => ran.length >= 2);

  expect(await t.count('message')).toBeGreaterThanOrEqual(2);
});

test.each([
  [{ key: '' }, /key.* must not be empty/],
  [{ orderingKey: '' }, /orderingKey.* must not be empty/],
  [{ key: 'x'.repeat(256) }, /key.* limit of 255/],
  [{ orderingKey: 'x'.repeat(256) }, /orderingKey.* limit of 255/],
  [{ key: 'a\0' }, /NUL/],
  [{ orderingKey: 7 }, /must be text/],
  [{ key, orderingKey: key }, /key or orderingKey, not both/],
  [{ onConflict: 'replace' }, /onConflict needs a key/],
  [{ key, onConflict: 'merge' }, /onConflict/],
])('bad input %# is refused before any SQL, with the reason', async (options, reason) => {
  const tx = await openTransaction(t);

  await expect(tx.queue.enqueue(Step, 1, options as never)).rejects.toThrow(reason);
  await expect(tx.jobs.schedule(defineJob('job'), undefined, options as never)).rejects.toThrow(reason);
  const items = [{ payload: 1 }, { payload: 2, ...options }];
  await expect(tx.queue.enqueueMany(Step, items as never)).rejects.toThrow(ValidationError);
  expect(tx.wasUsed()).toBe(false);
  await tx.queue.enqueue(Step, 1);
  expect(tx.wasUsed()).toBe(true);
});

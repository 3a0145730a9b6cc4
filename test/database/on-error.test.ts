import { AsyncLocalStorage } from 'node:async_hooks';
import { currentTenant, defineJob, defineMessage, handler, isSnooze, job } from 'typeorm-outbox';
import type { ErrorHook, HandlerContext, Middleware } from 'typeorm-outbox';
import { z } from 'zod';
import { aborted, gate, until, useHarness } from '../support/harness';

const harness = useHarness();
const Task = defineMessage('task', { retry: { maxAttempts: 2, baseDelay: 0 } });
const enqueue = (type = Task, payload: unknown = 1) =>
  harness.host().queue('autocommit').enqueue(type, payload, { tenantId: 'acme' });

function listen() {
  const request = new AsyncLocalStorage<string>();
  const heard: { error: unknown; payload: unknown; attempt: number; willRetry: boolean; scopes: unknown[] }[] = [];
  const middleware: Middleware = ({ id }, _, next) => request.run(id, next);
  const onError: ErrorHook = (error, { message, ...rest }) =>
    heard.push({ error, payload: message.payload, ...rest, scopes: [currentTenant(), request.getStore()] });
  return { heard, options: { middleware, onError } };
}

describe('onError', () => {
  test.each([false, true])('gets what each attempt threw, in its scopes (transactional: %s)', async (transactional) => {
    const { heard, options } = listen();
    const thrown = { not: 'an error' };
    await harness.worker([handler(Task, () => Promise.reject(thrown), { transactional })], options);
    const { id } = await harness.reaches(await enqueue(), 'Failed');
    expect(heard).toMatchObject([
      { attempt: 1, willRetry: true, payload: 1, scopes: ['acme', id] },
      { attempt: 2, willRetry: false, payload: 1, scopes: ['acme', id] },
    ]);
    expect(heard[0]!.error).toBe(thrown);
  });

  test('hears of a timeout once, although the handler throws afterwards', async () => {
    const { heard, options } = listen();
    const Slow = defineMessage('slow', { timeout: 50, retry: { maxAttempts: 1 } });
    const slow = handler(Slow, (_, { signal }) => aborted(signal).then(() => signal.throwIfAborted()));
    const worker = await harness.worker([slow], options);
    const { id } = await harness.reaches(await enqueue(Slow), 'Failed');
    await worker.stop();
    expect(heard).toMatchObject([{ error: { name: 'TimeoutError' }, willRetry: false, scopes: ['acme', id] }]);
  });

  test('hears of a payload that cannot be read, and gets it as it was stored', async () => {
    const { heard, options } = listen();
    await harness.worker([handler(defineMessage('task', { schema: z.string() }), () => {})], options);
    await harness.reaches(await enqueue(), 'Failed');
    expect(heard).toMatchObject([{ error: { name: 'InvalidMessageError' }, payload: 1, willRetry: false }]);
    expect(heard[0]!.scopes[0]).toBe('acme');
  });

  test('hears of a commit that fails', async () => {
    const { heard, options } = listen();
    const dataSource = await harness.connect();
    const veto = new Error('vetoed');
    dataSource.subscribers.push({ beforeTransactionCommit: () => Promise.reject(veto) });
    await harness.worker([handler(Task, () => {}, { transactional: true })], { ...options, dataSource });
    await harness.reaches(await enqueue(), 'Failed');
    expect(heard.map(({ error }) => error)).toEqual([veto, veto]);
  });

  test('hears nothing of a snooze, a cancel or a success', async () => {
    const { heard, options } = listen();
    let runs = 0;
    const run = handler(Task, async ({ id, payload }, { snooze, queue, signal }) => {
      if (payload === 'snooze' && ++runs === 1) snooze(0);
      if (payload === 'cancel') await queue.cancel(id).then(() => aborted(signal));
      signal.throwIfAborted();
    });
    await harness.worker([run], options);
    await harness.reaches(await enqueue(Task, 'snooze'), 'Succeeded');
    await harness.reaches(await enqueue(Task, 'cancel'), 'Cancelled');
    expect(heard).toEqual([]);
  });

  test.each<[string, ErrorHook]>([
    ['throws', () => JSON.parse('')],
    ['rejects', () => Promise.reject(new Error('Sentry is down'))],
    ['hangs', () => gate().opened],
  ])('changes no outcome if it %s', async (_, onError) => {
    const flaky = handler(Task, (_, { attempt }) => attempt > 1 || Promise.reject(new Error('once')));
    await harness.worker([flaky], { onError, consumers: { default: { maxConcurrentHandlers: 1 } } });
    expect(await harness.reaches(await enqueue(), 'Succeeded')).toMatchObject({ errors: [{ message: 'once' }] });
  });
});

test('isSnooze tells a middleware a snooze from an error', async () => {
  const seen: boolean[] = [];
  const middleware: Middleware = (_, __, next) => next().catch((error) => seen.push(isSnooze(error)));
  const run = handler(Task, (_, { snooze }) => (seen.length === 0 ? snooze(0) : Promise.reject(new Error())));
  await harness.worker([run], { middleware });
  await harness.reaches(await enqueue(), 'Failed');
  expect(seen).toEqual([true, false, false]);
  expect(isSnooze(null)).toBe(false);
});

test('a copy of the context keeps all of its members', async () => {
  const Report = defineJob('report');
  const copies: HandlerContext[] = [];
  const middleware: Middleware = (_, context, next) => (copies.push({ ...context }), next());
  const worker = await harness.worker([job(Report, (_, context) => copies.push({ ...context }))], { middleware });
  const { id } = await harness.reaches(await worker.jobs('autocommit').schedule(Report), 'Succeeded');
  const members = { attempt: 1, jobId: id, signal: expect.any(AbortSignal), snooze: expect.any(Function) };
  expect(copies).toMatchObject([members, members]);
  for (const { manager, queue, jobs } of copies) {
    expect(manager.query).toEqual(expect.any(Function));
    expect(queue.enqueue).toEqual(expect.any(Function));
    expect(jobs.schedule).toEqual(expect.any(Function));
  }
});

describe('the log', () => {
  class PaymentDeclined extends Error {}
  const Once = defineMessage('once', { retry: { maxAttempts: 1 } });

  test("names an error's class, and the stored name stays", async () => {
    const worker = await harness.worker([handler(Once, () => Promise.reject(new PaymentDeclined('no')))]);
    expect((await harness.reaches(await enqueue(Once), 'Failed')).error!.name).toBe('Error');
    expect(await until(() => worker.logs[0])).toContain('with PaymentDeclined');
  });

  test('cuts only true repeats, and quotes no error', async () => {
    const worker = await harness.worker([handler(Once, ({ payload }) => Promise.reject(new Error(`${payload}`)))]);
    for (const text of ['no card', 'no stock', 'no card', 'no address']) await enqueue(Once, text);
    await until(() => worker.events.filter(({ type }) => type === 'failed').length === 4);
    expect(worker.logs.filter((line) => line.includes('failed for good'))).toHaveLength(3);
    expect(worker.logs.join()).not.toMatch(/card|stock|address/);
  });
});

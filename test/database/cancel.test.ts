import { randomUUID } from 'node:crypto';
import { defineJob, defineMessage, handler, job, RetryAfterError, ValidationError } from 'typeorm-outbox';
import type { HandlerContext, MessagingOptions } from 'typeorm-outbox';
import { startChild } from '../support/child';
import { dialect } from '../support/database';
import { aborted, gate, until, useHarness } from '../support/harness';
import { openTransaction } from './fixtures/open-transaction';
import { testLocking } from '../support/sql-server';

const t = useHarness();
const DOOMED_WORKER = `${__dirname}/fixtures/doomed-worker.ts`;
const queue = () => t.host().queue('autocommit');
const jobs = () => t.host().jobs('autocommit');
const Step = defineMessage<number>('step');
const Task = defineJob('task', { continueWith: defineJob('next'), retry: { maxAttempts: 3, baseDelay: 0 } });
const drain = (...handlers: object[]) => t.host({ handlers, consumers: { default: {} } }).drain();

/** Resolves once a Task, which has retries, a continuation and a failure handler, is running `act` in a worker. */
async function running(
  act: (context: HandlerContext) => unknown,
  options: Partial<MessagingOptions> = {},
  transactional = false,
) {
  const started = gate<AbortSignal>();
  const run = job(Task, (_, context) => (started.open(context.signal), act(context)), { transactional });
  const worker = await t.worker([run, handler(Task.failed, () => {})], options);
  const id = await jobs().schedule(Task);
  return { id, worker, signal: await started.opened };
}

describe('cancel of a message that is not running', () => {
  test('takes effect at once, through either interface, and says what it found', async () => {
    const [message, task] = [await queue().enqueue(Step, 1), await jobs().schedule(Task, undefined, { delay: '1h' })];
    const done = await queue().enqueue(Step, 2);
    const ran: number[] = [];

    expect(await jobs().cancel(message)).toBe('cancelled');
    expect(await queue().cancel(task.toUpperCase())).toBe('cancelled');
    await drain(handler(Step, ({ payload }) => ran.push(payload)));

    const again = await Promise.all([message, done, randomUUID(), 'no id'].map((id) => queue().cancel(id)));
    expect(ran).toEqual([2]);
    expect(again).toEqual(['finished', 'finished', 'unknown', 'unknown']);
    expect(await t.get(task)).toMatchObject({ state: 'Cancelled', attempts: 0 });
    expect(await t.get(done)).toMatchObject({ state: 'Succeeded' });
    await expect(queue().cancel(undefined as never)).rejects.toThrow(ValidationError);
  });

  testLocking('holds the message back while its transaction is open, and is undone by a rollback', async () => {
    const id = await queue().enqueue(Step, 1);
    const run = jest.fn();
    const tx = await openTransaction(t);

    expect(await tx.queue.cancel(id)).toBe('cancelled');
    await drain(handler(Step, run));
    expect(run).not.toHaveBeenCalled();
    await tx.rollback();
    await drain(handler(Step, run));

    expect(await t.get(id)).toMatchObject({ state: 'Succeeded' });
  });

  test('keeps a prefetched message from starting', async () => {
    const finish = gate();
    const run = jest.fn(() => finish.opened);
    const ids = await queue().enqueueMany(Step, [{ payload: 1 }, { payload: 2 }]);
    await t.worker([handler(Step, run)], {
      consumers: { default: { maxConcurrentHandlers: 1, prefetch: 9 } },
      lease: '3s',
    });
    await t.reaches(ids[1]!, 'InProgress');

    expect(await queue().cancel(ids[1]!)).toBe('requested');
    expect(await t.reaches(ids[1]!, 'Cancelled')).toMatchObject({ attempts: 0 });
    finish.open();
    await t.reaches(ids[0]!, 'Succeeded');
    expect(run).toHaveBeenCalledTimes(1);
  });

  test('ends a message whose worker was killed, without another run', async () => {
    const id = await queue().enqueue(Step, 1);
    const doomed = startChild(t, DOOMED_WORKER);
    await doomed.says('running');
    await doomed.kill();
    const run = jest.fn();

    await queue().cancel(id);
    await t.worker([handler(Step, run)]);

    await t.reaches(id, 'Cancelled');
    expect(run).not.toHaveBeenCalled();
  });
});

describe('cancel of a running message', () => {
  test.each<[string, (context: HandlerContext) => unknown]>([
    ['returns', () => {}],
    ['throws', ({ signal }) => signal.throwIfAborted()],
    ['snoozes', (context) => context.snooze(0)],
  ])('is heard at a renewal, and leaves no retry, continuation or failure if the handler then %s', async (_, leave) => {
    const options = { notifications: false, lease: '3s' } as const;
    const { id, worker, signal } = await running(
      (context) => aborted(context.signal).then(() => leave(context)),
      options,
    );

    expect(await t.host({ notifications: false }).jobs('autocommit').cancel(id)).toBe('requested');

    expect(await t.reaches(id, 'Cancelled')).toMatchObject({ attempts: 1, errors: [] });
    expect(signal.reason).toMatchObject({ name: 'AbortError', message: 'The message was cancelled.' });
    await worker.stop();
    const ofMessage = worker.events.filter((event) => !(event.type === 'error' && event.operation === 'renew leases'));
    expect({ messages: await t.count('message'), eventTypes: ofMessage.map(({ type }) => type) }).toEqual({
      messages: 1,
      eventTypes: ['started', 'cancelled'],
    });
  });

  test('needs no lease renewal in its own process', async () => {
    const { id } = await running(({ signal }) => aborted(signal), { lease: '1h' });

    await queue().cancel(id);

    expect(await t.reaches(id, 'Cancelled')).toMatchObject({ attempts: 1 });
  });

  test('reaches another process, by notification alone where there is one', async () => {
    const id = await queue().enqueue(Step, 1);
    await startChild(t, DOOMED_WORKER, { lease: dialect === 'postgres' ? '1h' : '3s' }).says('running');

    expect(await queue().cancel(id)).toBe('requested');

    expect(await t.reaches(id, 'Cancelled')).toMatchObject({ attempts: 1 });
  });

  test('rolls a transactional handler back', async () => {
    const act = (context: HandlerContext) => context.queue.enqueue(Step, 1).then(() => aborted(context.signal));
    const { id } = await running(act, { lease: '3s' }, true);

    await queue().cancel(id);
    await t.reaches(id, 'Cancelled');

    expect(await t.count('message')).toBe(1);
  });

  test('stops the retry of a handler that fails before it has heard', async () => {
    const finish = gate();
    const { id } = await running(() => finish.opened.then(() => Promise.reject(new Error())), { lease: '1h' });

    await t.host({ notifications: false }).queue('autocommit').cancel(id);
    finish.open();

    expect(await t.reaches(id, 'Cancelled')).toMatchObject({ attempts: 1 });
    expect(await t.count('message')).toBe(1);
  });

  test.each([false, true])('stalls no acknowledgement while open, with transactional %s', async (transactional) => {
    const finish = gate();
    const { id, signal } = await running(() => finish.opened, { lease: '3s' }, transactional);
    const tx = await openTransaction(t);

    expect(await tx.queue.cancel(id)).toBe('requested');
    finish.open();
    await t.reaches(id, 'Succeeded');
    await tx.commit();

    await until(async () => (await t.count('cancel_request')) === 0);
    expect(signal.aborted).toBe(false);
    expect((await t.get(id))!.state).toBe('Succeeded');
  });

  test('is never heard if its transaction rolls back', async () => {
    const finish = gate();
    const { id, worker, signal } = await running(() => finish.opened, { lease: '3s' });
    const tx = await openTransaction(t);
    await tx.queue.cancel(id);
    await tx.rollback();

    const since = new Date();
    await until(() => worker.status()!.leasesRenewedAt! > since);
    finish.open();

    await t.reaches(id, 'Succeeded');
    expect(signal.aborted).toBe(false);
  });

  test('that commits after the message went back to wait still ends it', async () => {
    const finish = gate();
    const { id } = await running((context) => finish.opened.then(() => context.snooze('1h')), { lease: '3s' });
    const tx = await openTransaction(t);
    await tx.queue.cancel(id);
    finish.open();
    await t.reaches(id, 'New');

    await tx.commit();

    expect(await t.reaches(id, 'Cancelled')).toMatchObject({ attempts: 0 });
  });

  test("does not outlive an operator's retry", async () => {
    let runs = 0;
    const { id, worker } = await running(({ signal }) => ++runs === 1 && aborted(signal), { lease: '1h' });
    await worker.queue('autocommit').cancel(id);
    await t.reaches(id, 'Cancelled');

    await worker.admin.retry(id);

    await t.reaches(id, 'Succeeded');
    expect(runs).toBe(2);
  });
});

describe('snooze', () => {
  const Once = defineJob('once');

  test('spends no attempt, however often', async () => {
    const attempts: number[] = [];
    await t.worker([job(Once, (_, context) => attempts.push(context.attempt) < 5 && context.snooze(5))]);

    expect(await t.reaches(await jobs().schedule(Once), 'Succeeded')).toMatchObject({ attempts: 1, errors: [] });
    expect(attempts).toEqual([1, 1, 1, 1, 1]);
  });

  test('holds even if the handler catches it, and rolls a transactional one back', async () => {
    const id = await jobs().schedule(Once);
    const act = async (_: undefined, context: HandlerContext) => {
      await context.queue.enqueue(Step, 1);
      await Promise.allSettled([Promise.resolve().then(() => context.snooze('1h'))]);
    };

    await drain(job(Once, act, { transactional: true }));

    const { state, attempts, availableAt, createdAt } = (await t.get(id))!;
    expect({ state, attempts, messages: await t.count('message') }).toEqual({ state: 'New', attempts: 0, messages: 1 });
    expect(+availableAt - +createdAt).toBeGreaterThanOrEqual(3_600_000);
  });

  test('with a bad duration is an error like any other', async () => {
    await t.worker([job(Once, (_, context) => context.snooze(-1))]);

    const { error } = await t.reaches(await jobs().schedule(Once), 'Failed');

    expect(error!.message).toContain('Cannot snooze');
  });
});

describe('RetryAfterError', () => {
  test('sets the wait, even above maxDelay', async () => {
    const id = await queue().enqueue(Step, 1);

    await drain(handler(Step, () => Promise.reject(new RetryAfterError('busy', '2h'))));

    const { state, attempts, availableAt, errors } = (await t.get(id))!;
    expect({ state, attempts, waitMillis: +availableAt - +errors[0]!.failedAt }).toEqual({
      state: 'New',
      attempts: 1,
      waitMillis: 7_200_000,
    });
  });

  test('spends attempts', async () => {
    await t.worker([handler(Step, () => Promise.reject(new RetryAfterError('busy', 0)))], {
      retry: { baseDelay: '1h' },
    });

    const failed = await t.reaches(await queue().enqueue(Step, 1), 'Failed');

    expect(failed).toMatchObject({ attempts: 3, error: { name: 'RetryAfterError', message: 'busy' } });
  });

  test.each([-1, NaN, 'soon'])('refuses the wait %p', (wait) => {
    expect(() => new RetryAfterError('busy', wait as never)).toThrow(ValidationError);
  });
});

import { currentTenant, defineJob, defineMessage, handler, job, MessageHandler } from 'typeorm-outbox';
import type { HandlerContext, Message } from 'typeorm-outbox';
import { createRecorder, runHandler, runJob } from 'typeorm-outbox/testing';
import { z } from 'zod';

const Double = defineMessage('double', { schema: z.number().transform((n) => n * 2), retry: { maxAttempts: 7 } });
const Echo = defineMessage<number>('echo');
const Task = defineMessage('task', { stream: 'tasks' });
const Nightly = defineJob('nightly');

@MessageHandler(Double, { transactional: true })
class Echoer {
  handle({ payload }: Message<number>, { queue }: HandlerContext) {
    return queue.enqueue(Echo, payload);
  }
}

test.each([
  ['a class', Echoer],
  ['an instance', new Echoer()],
  ['a function', handler(Double, (message, context) => new Echoer().handle(message, context))],
])('%s gets the output of the schema, and what it enqueues inherits the ids', async (_, source) => {
  const { enqueued } = await runHandler(source, Double, 2, { tenantId: 9, correlationId: 'c' });
  expect(enqueued(Echo)).toMatchObject([{ payload: 4, tenantId: '9', correlationId: 'c' }]);
});

test('the message and the context hold what the options say', async () => {
  const id = '0198c0de-0000-7000-8000-000000000001';
  const manager = { save: jest.fn() };
  const recorder = createRecorder({ streams: ['tasks'] });
  const look = handler(Double, async (message, context) => {
    await context.manager.save([message.id, message.entityId, context.attempt, context.maxAttempts, currentTenant()]);
    await context.queue.enqueue(Task, 1);
  });
  await runHandler(look, Double, 1, { id, entityId: 3, tenantId: 't', attempt: 2, manager, recorder });
  expect(manager.save).toHaveBeenCalledWith([id, '3', 2, 7, 't']);
  expect(recorder.enqueued(Task)).toHaveLength(1);
});

test("it rejects with the handler's own error", async () => {
  const error = new RangeError('no');
  await expect(
    runHandler(
      handler(Echo, () => Promise.reject(error)),
      Echo,
      1,
    ),
  ).rejects.toBe(error);
});

test('a snooze is a result', async () => {
  const snoozer = handler(Echo, (_, { snooze }) => snooze('5m'));
  expect(await runHandler(snoozer, Echo, 1)).toMatchObject({ snoozed: 300_000 });
});

test('the given signal aborts that of the context', async () => {
  const controller = new AbortController();
  const careful = handler(Echo, (_, { signal }) => {
    controller.abort(new Error('enough'));
    signal.throwIfAborted();
  });
  await expect(runHandler(careful, Echo, 1, { signal: controller.signal })).rejects.toThrow('enough');
});

test('resolve makes the class, inside the middleware', async () => {
  const calls: string[] = [];
  await runHandler(Echoer, Double, 1, {
    middleware: (_message, _context, next) => (calls.push('middleware'), next()),
    resolve: (type) => (calls.push('resolve'), new type()),
  });
  expect(calls).toEqual(['middleware', 'resolve']);
});

test('a job gets its context, and one attempt by default', async () => {
  const run = jest.fn();
  const scheduledAt = new Date('2027-01-01T02:00:00Z');
  await runJob(job(Nightly, run), Nightly, undefined, { scheduledAt });
  expect(run.mock.calls).toMatchObject([[undefined, { jobType: 'nightly', scheduledAt, attempt: 1, maxAttempts: 1 }]]);
});

test.each([
  [2, 4],
  ['unparsable', 'unparsable'],
])('a failure handler for the payload %j gets %j with the error', async (given, payload) => {
  const run = jest.fn();
  await runHandler(handler(Double.failed, run), Double.failed, given, { error: new RangeError('no'), attempts: 7 });
  const failure = { message: { type: 'double', payload }, error: { name: 'RangeError', message: 'no' }, attempts: 7 };
  expect(run.mock.calls[0][0]).toMatchObject(failure);
});

test.each<[string, () => Promise<unknown>]>([
  ["Cannot run 'double': payload", () => runHandler(Echoer, Double, 'two' as never)],
  ["declared for 'double', not 'echo'", () => runHandler(Echoer, Echo, 1)],
  [
    'has no @MessageHandler',
    () =>
      runHandler(
        class {
          handle() {}
        },
        Echo,
        1,
      ),
  ],
  ["unknown option 'atempt'", () => runHandler(Echoer, Double, 1, { atempt: 2 } as never)],
  [
    'Give the run a manager',
    () =>
      runHandler(
        handler(Echo, (_, { manager }) => manager),
        Echo,
        1,
      ),
  ],
])('a mistake in the test is named: %s', async (reason, run) => {
  await expect(run()).rejects.toThrow(reason);
});

import { defineJob, defineMessage, ValidationError, withTenant } from 'typeorm-outbox';
import { createRecorder } from 'typeorm-outbox/testing';
import { z } from 'zod';

const Order = defineMessage('order', { schema: z.object({ total: z.number(), currency: z.string().default('EUR') }) });
const Note = defineMessage('note');
const Task = defineMessage('task', { stream: 'tasks' });
const Remind = defineJob('remind', { schema: z.object({ to: z.email() }) });
const Sweep = defineJob('sweep');

test('messages are kept in order, with their options and their payload as it is stored', async () => {
  const recorder = createRecorder();
  const payload = { total: 1 };
  const id = await withTenant(7, () => recorder.queue().enqueue(Order, payload, { entityId: 5, delay: '1h' }));
  payload.total = 2;
  await recorder.queue().enqueueMany(Note, [{ payload: 'a' }, { payload: 'b', priority: 3 }]);
  expect(recorder.enqueued(Order)).toMatchObject([{ id, entityId: '5', tenantId: '7', delay: 3_600_000 }]);
  expect(recorder.enqueued().map(({ payload }) => payload)).toEqual([{ total: 1 }, 'a', 'b']);
  recorder.clear();
  expect(recorder.enqueued()).toEqual([]);
});

test('what the real queue refuses is refused, and nothing of it is kept', async () => {
  const recorder = createRecorder({ maxPayloadBytes: 100 });
  const [queue, jobs] = [recorder.queue(), recorder.jobs()];
  const refusals: [() => Promise<unknown>, string][] = [
    [() => queue.enqueue(Order, { total: 'much' } as never), 'payload.total'],
    [() => queue.enqueueMany(Order, [{ payload: { total: 1 } }, { payload: {} as never }]), 'item 1'],
    [() => queue.enqueue(Note, { at: new Date() }), 'is a Date'],
    [() => queue.enqueue(Note, 'x'.repeat(200)), 'maxPayloadBytes'],
    [() => queue.enqueue(Note, 1, { delay: 'soon' }), 'not a duration'],
    [() => queue.enqueue(Task, 1), "'tasks' is not declared"],
    [() => jobs.schedule(Remind, { to: 'nobody' }), 'params.to'],
    [() => jobs.schedule(Sweep, undefined, { continueWith: Remind as never }), "continue with 'remind'"],
    [() => jobs.upsertRecurring(Sweep, { cron: '0 9 * *' }), 'Bad schedule'],
  ];
  for (const [call, reason] of refusals) {
    await expect(call()).rejects.toMatchObject({ name: 'ValidationError', message: expect.stringContaining(reason) });
  }
  expect(recorder.enqueued()).toEqual([]);
  expect(await jobs.listRecurring()).toEqual([]);
});

test('a key merges with the message that waits, until that is cancelled', async () => {
  const recorder = createRecorder({ streams: ['tasks'] });
  const queue = recorder.queue();
  const id = await queue.enqueue(Task, 1, { key: 'k' });
  expect(await queue.enqueue(Task, 2, { key: 'k', onConflict: 'replace' })).toBe(id);
  expect(await queue.enqueue(Task, 3, { key: 'k' })).toBe(id);
  expect(await queue.cancel(id)).toBe('cancelled');
  expect(await queue.cancel(id)).toBe('finished');
  expect(await queue.cancel('x')).toBe('unknown');
  await queue.enqueue(Task, 4, { key: 'k' });
  expect(recorder.enqueued(Task)).toMatchObject([
    { payload: 2, state: 'Cancelled' },
    { payload: 4, state: 'New' },
  ]);
});

test('a job is kept with its continuation', async () => {
  const recorder = createRecorder();
  await recorder.jobs().schedule(Sweep, undefined, { continueWith: { job: Remind, params: { to: 'a@example.com' } } });
  expect(recorder.enqueued(Sweep)).toMatchObject([
    { continueWith: { type: 'remind', params: { to: 'a@example.com' } } },
  ]);
});

test('schedules can be written, changed, listed and run', async () => {
  const recorder = createRecorder();
  const jobs = recorder.jobs();
  for (const id of ['b', 'a', 'c']) await jobs.upsertRecurring(Sweep, { id, cron: '0 3 * * *', tenantId: id });
  await jobs.disableRecurring('b');
  await jobs.upsertRecurring(Sweep, { id: 'b', cron: '0 4 * * *', tenantId: 'b' });
  expect(await jobs.listRecurring({ after: 'a', limit: 1 })).toMatchObject([{ cron: '0 4 * * *', enabled: false }]);
  expect(await jobs.enableRecurring('b')).toBe(true);
  expect(await jobs.removeRecurring('c')).toBe(true);
  expect(await jobs.disableRecurring('c')).toBe(false);
  expect(await jobs.listRecurring({ tenantId: 'c' })).toEqual([]);
  await jobs.runRecurringNow('a');
  expect(recorder.enqueued(Sweep)).toMatchObject([{ tenantId: 'a' }]);
});

test('a look-up by a name throws, rather than find nothing', () => {
  expect(() => createRecorder().enqueued('order' as never)).toThrow(ValidationError);
});

import { BatchHandler, batchHandler, currentTenant, defineEvent, defineJob, defineMessage } from 'typeorm-outbox';
import { defineSignal, defineThrottle, defineWorkflow, handler, job, workflow } from 'typeorm-outbox';
import type { BatchContext, Message } from 'typeorm-outbox';
import { createRecorder, runBatch, runHandler, runJob } from 'typeorm-outbox/testing';
import { z } from 'zod';

const Import = defineWorkflow<string>('import');
const Approved = defineSignal('approved', { schema: z.object({ by: z.string(), note: z.string().default('') }) });
const Changed = defineMessage('changed', { schema: z.number().transform((n) => n * 10) });
const Call = defineMessage('call', { throttle: defineThrottle('partner', { concurrency: 1 }) });

describe('a recorder', () => {
  test('keeps every signal, and counts the waiting workflows that it has itself recorded', async () => {
    const recorder = createRecorder();
    const jobs = recorder.jobs();
    const ids = await jobs.scheduleMany(
      Import,
      [7, 7, 7, 8].map((entityId) => ({ params: 'a.csv', entityId })),
    );
    await jobs.cancel(ids[0]!);

    const targets = [ids[1]!, ids[0]!, 'made-up', { workflow: Import, entityId: 7 }];
    const reached = await Promise.all(targets.map((target) => jobs.signal(target, Approved, { by: 'ada' })));

    expect(reached).toEqual([1, 0, 0, 2]);
    expect(recorder.enqueued(Import).map(({ id }) => id)).toEqual(ids);
    expect(recorder.signals(Approved)).toEqual(
      [ids[1], ids[0], 'made-up', { workflow: 'import', entityId: '7' }].map((target) => ({
        name: 'approved',
        target,
        payload: { by: 'ada' },
      })),
    );
    expect(recorder.signals(defineSignal('other'))).toEqual([]);
    recorder.clear();
    expect(recorder.signals()).toEqual([]);
  });

  test('refuses what a real scheduler refuses, and keeps none of it', async () => {
    const recorder = createRecorder();
    const jobs = recorder.jobs();
    await expect(jobs.signal('id', Approved, { by: 1 } as never)).rejects.toThrow('payload.by');
    await expect(jobs.signal(7 as never, Approved, { by: '' })).rejects.toThrow('the target must be');
    await expect(jobs.signal('id', Import as never)).rejects.toThrow('takes a signal definition');
    await expect(jobs.scheduleMany(Import, [{ params: '' }, { params: '', delay: 'soon' }])).rejects.toThrow('item 1');
    expect(() => recorder.signals('approved' as never)).toThrow('takes a signal definition');
    expect(recorder.signals()).toEqual([]);
    expect(recorder.enqueued()).toEqual([]);
  });

  test("keeps a message's group, and a handler's signal and hold", async () => {
    const limited = handler(Call, async (_, { queue, jobs, snooze }) => {
      await queue.enqueue(Call, undefined, { group: 'acme' });
      await jobs.signal('id', Approved, { by: 'ada' });
      snooze('30s', { hold: 'group' });
    });
    const { snoozed, hold, enqueued, recorder } = await runHandler(limited, Call, undefined);
    expect({ snoozed, hold, group: enqueued(Call)[0]!.group, signals: recorder.signals().length }).toEqual({
      snoozed: 30_000,
      hold: 'group',
      group: 'acme',
      signals: 1,
    });
  });
});

describe('runJob', () => {
  const Export = defineJob('export', { result: z.object({ at: z.coerce.date(), rows: z.number().default(0) }) });

  test('gives the result as resultOf would, and each report of progress', async () => {
    const run = job(Export, async (_, { progress }) => {
      await progress({ done: 0, total: 2 });
      await progress({ done: 2 });
      return { at: '2030-01-01T00:00:00Z' };
    });
    const { result, progress } = await runJob(run, Export);
    expect(result).toEqual({ at: new Date('2030-01-01T00:00:00Z'), rows: 0 });
    expect(progress).toEqual([0, 2].map((done) => ({ done, total: 2 })));
  });

  test('rejects for a bad result, and gives none for a snooze or a job that declares none', async () => {
    const Plain = defineJob('plain');
    const [bad, snoozing] = [job(Export, () => ({ at: 'never' })), job(Export, (_, { snooze }) => snooze(5))];
    await expect(runJob(bad, Export)).rejects.toThrow("Bad result of 'export': result.at");
    expect(await runJob(snoozing, Export)).toMatchObject({ snoozed: 5, result: undefined });
    const plain = job(Plain, () => 1);
    expect(await runJob(plain, Plain)).toMatchObject({ result: undefined, progress: [] });
  });

  test('refuses a workflow, and names the kit', async () => {
    const run = jest.fn();
    await expect(runJob(workflow(Import, run), Import, 'a.csv')).rejects.toThrow(/is a workflow.*createTestKit/);
    expect(run).not.toHaveBeenCalled();
  });
});

describe('a batch handler', () => {
  const tooLarge = new RangeError('too large');
  let calls: unknown[];
  beforeEach(() => void (calls = []));

  @BatchHandler(Changed, { size: 3 })
  class Indexer {
    handle(messages: Message<number>[], { fail }: BatchContext) {
      calls.push({
        tenant: currentTenant(),
        messages: messages.map(({ payload, entityId }) => `${payload} ${entityId}`),
      });
      for (const message of messages) if (message.payload > 50) fail(message, tooLarge);
    }
  }

  test('gets all items of runBatch in one call, and what it passes to fail is listed', async () => {
    const items = [{ payload: 1 }, { payload: 9, entityId: 'own' }, { payload: 2 }];
    const { failures } = await runBatch(Indexer, Changed, items, { tenantId: 'acme', entityId: 'shared' });
    expect(calls).toEqual([{ tenant: 'acme', messages: ['10 shared', '90 own', '20 shared'] }]);
    expect(failures).toEqual([{ index: 1, id: expect.any(String), error: tooLarge }]);
  });

  test('gets a batch of one from runHandler, which rejects with what it passes to fail', async () => {
    await runHandler(Indexer, Changed, 1, { entityId: 'e' });
    expect(calls).toEqual([{ tenant: undefined, messages: ['10 e'] }]);
    await expect(runHandler(Indexer, Changed, 9)).rejects.toBe(tooLarge);
  });

  test('that throws makes runBatch reject', async () => {
    const broken = batchHandler(Changed, () => Promise.reject(tooLarge), { size: 3 });
    await expect(runBatch(broken, Changed, [{ payload: 1 }])).rejects.toBe(tooLarge);
  });

  test('of a subscription gets an event for each item, across tenants if it allows that', async () => {
    const Index = defineEvent('placed').subscription('index');
    const index = batchHandler(Index, (all) => calls.push(...all.map(({ eventId }) => eventId)), {
      size: 2,
      acrossTenants: true,
    });
    const items = ['a', 'b'].map((tenantId) => ({ payload: 1, tenantId }));
    await runBatch(index, Index, items);
    expect(new Set(calls).size).toBe(2);
  });

  const id = '0198c0de-0000-7000-8000-000000000001';
  test.each<[unknown, string]>([
    [[], 'an array of { payload }'],
    [[1, 2], 'an array of { payload }'],
    [[{ payload: 1 }, { payload: 'x' }], 'item 1'],
    [Array(4).fill({ payload: 1 }), 'more than its size of 3'],
    [Array(2).fill({ payload: 1, id }), 'two items have one id'],
    [[{ payload: 1 }, { payload: 1, tenantId: 'b' }], 'need acrossTenants'],
  ])('is not called with %j', async (items, reason) => {
    await expect(runBatch(Indexer, Changed, items as never)).rejects.toThrow(reason);
    expect(calls).toEqual([]);
  });

  test('is the only kind that runBatch takes', async () => {
    await expect(runBatch(handler(Changed, jest.fn()), Changed, [{ payload: 1 }])).rejects.toThrow('Use runHandler()');
  });
});

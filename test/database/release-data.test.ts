// What any release stored opens, whole, in today's code. To cover something more that they could store, add a case.
// Those for what 0.1.0 lacked are in release-data-features.test.ts.
import type * as today from 'typeorm-outbox';
import { startChild } from '../support/child';
import { useHarness } from '../support/harness';
import { fail, testStoredData, type Cases } from './fixtures/release-data-kit';

const harness = useHarness();
const cases: Cases = {};

const payload = { text: 'naïve ✖ 😀 \0 \ud800 "\'\\', list: [1.5, null, { deep: true }] };
const labels = { entityId: 'e', userId: 'u', tenantId: 't', correlationId: 'c', metadata: { source: ['web'] } };

cases['waiting messages keep their content, labels, priority and due time'] = {
  async store({ queue, Note }) {
    await queue.enqueue(Note, undefined);
    await queue.enqueue(Note, 'later', { delay: '1d', stream: 'mail' });
    return queue.enqueue(Note, payload, { ...labels, priority: 9 });
  },
  async open({ work, handler, Note }, id) {
    const seen: today.Message[] = [];
    const handlers = [handler(Note, (message) => seen.push(message))];
    await work(handlers);
    expect(seen).toMatchObject([{ id, payload, ...labels }, { payload: undefined }]);
    await work(handlers, '1d');
    expect(seen.slice(2)).toMatchObject([{ payload: 'later', stream: 'mail' }]);
  },
};

cases['finished messages keep their state and the error of each attempt, and can be retried or deleted'] = {
  async store({ queue, work, handler, Note }) {
    const ids = await queue.enqueueMany(Note, [{ payload: 'good' }, { payload: 'bad' }, { payload: 'unwanted' }]);
    await queue.cancel(ids[2]);
    await work([handler(Note, (message, { attempt }) => message.payload === 'bad' && fail(`no ${attempt}`)())], '2h');
    return ids;
  },
  async open({ admin, work, handler, Note }, [good, bad, unwanted]) {
    expect(await admin.get(unwanted)).toMatchObject({ state: 'Cancelled', payload: 'unwanted' });
    expect(await admin.get(bad)).toMatchObject({
      state: 'Failed',
      errors: [1, 2].map((n) => ({ attempt: n, name: 'Declined', message: `no ${n}`, stack: expect.any(String) })),
    });
    expect(await admin.delete(good)).toMatchObject({ changed: 1 });
    expect(await admin.retry([bad, unwanted])).toMatchObject({ changed: 2 });
    await work([handler(Note, () => {})]);
    expect(await admin.count({ state: 'Succeeded' })).toBe(2);
  },
};

cases['a message that waits for a retry or a snooze has the attempts that were left to it'] = {
  async store({ queue, work, handler, Note }) {
    const ids = await queue.enqueueMany(Note, [{ payload: 'fails' }, { payload: 'snoozes' }]);
    await work([handler(Note, ({ payload }, context) => (payload === 'fails' ? fail('old')() : context.snooze('1h')))]);
    return ids;
  },
  async open({ admin, work, handler, Note }, [retrying, snoozed]) {
    await work([handler(Note, fail('new'))], '1d');
    const errorsOf = async (id: string) => (await admin.get(id)).errors.map(({ message }) => message);
    expect(await errorsOf(retrying)).toEqual(['old', 'new']);
    expect(await errorsOf(snoozed)).toEqual(['new', 'new']);
    expect(await admin.count({ state: 'Failed' })).toBe(2);
  },
};

cases['a key still deduplicates, and can be replaced'] = {
  store: ({ queue, Note }) => queue.enqueue(Note, 'first', { key: 'k' }),
  async open({ queue, work, handler, Note }, id) {
    expect(await queue.enqueue(Note, 'ignored', { key: 'k' })).toBe(id);
    await queue.enqueue(Note, 'replaced', { key: 'k', onConflict: 'replace' });
    const seen: unknown[] = [];
    await work([handler(Note, ({ payload }) => seen.push(payload))]);
    expect(seen).toEqual(['replaced']);
  },
};

cases["a tenant's key still matches for that tenant, and for no other"] = {
  store: async ({ queue, Note }) => ({
    acme: await queue.enqueue(Note, 'of acme', { key: 'a', tenantId: 'acme' }),
    nobody: await queue.enqueue(Note, 'of nobody', { key: 'n' }),
    replaced: await queue.enqueue(Note, 'stale', { key: 'r', tenantId: 'acme' }),
  }),
  async open({ queue, work, handler, Note }, { acme, nobody, replaced }) {
    const replace = (payload: string, key: string, tenantId?: string) =>
      queue.enqueue(Note, payload, { key, tenantId, onConflict: 'replace' });
    const others = [await replace('a', 'a', 'globex'), await replace('a', 'a'), await replace('n', 'n', 'acme')];
    expect(new Set([acme, nobody, ...others]).size).toBe(5);
    expect(await queue.enqueue(Note, 'ignored', { key: 'a', tenantId: 'acme' })).toBe(acme);
    expect(await queue.enqueue(Note, 'ignored', { key: 'n' })).toBe(nobody);
    expect(await replace('fresh', 'r', 'acme')).toBe(replaced);

    const seen: string[] = [];
    await work([handler(Note, ({ payload, tenantId }) => seen.push(`${tenantId ?? 'none'}: ${payload}`))]);
    expect(seen.sort()).toEqual(['acme: fresh', 'acme: n', 'acme: of acme', 'globex: a', 'none: a', 'none: of nobody']);
  },
};

cases['an ordering key keeps its order, and stays blocked by its failure'] = {
  async store({ queue, work, handler, Step }) {
    const on = (orderingKey: string, steps: number[]) => steps.map((payload) => ({ payload, orderingKey }));
    const [blocker] = await queue.enqueueMany(Step, on('blocked', [1, 2]));
    await work([handler(Step, fail('no'))]);
    await queue.enqueueMany(Step, on('free', [11, 12]));
    return blocker;
  },
  async open({ admin, queue, work, handler, Step }, blocker) {
    const seen: number[] = [];
    const handlers = [handler(Step, ({ payload }) => seen.push(payload))];
    await queue.enqueue(Step, 3, { orderingKey: 'blocked' });
    await queue.enqueue(Step, 13, { orderingKey: 'free' });
    await work(handlers);
    expect(seen).toEqual([11, 12, 13]);
    await admin.retry(blocker);
    await work(handlers);
    expect(seen.slice(3)).toEqual([1, 2, 3]);
  },
};

cases['a MessageFailed reaches its handler with the message and the error'] = {
  async store({ queue, work, handler, Charge }) {
    const id = await queue.enqueue(Charge, { cents: '250' }, labels);
    await work([handler(Charge, fail('no funds'))]);
    return id;
  },
  async open({ work, handler, Charge }, id) {
    const seen: today.MessageFailed[] = [];
    await work([handler(Charge.failed, (failure) => seen.push(failure))]);
    const message = { id, ...labels, payload: { cents: 250 }, createdAt: expect.any(Date) };
    expect(seen).toMatchObject([{ message, error: { name: 'Declined', message: 'no funds' }, attempts: 1 }]);
  },
};

cases['a job is followed by the continuation that was stored with it, and one that was written runs'] = {
  async store({ jobs, work, job, Ship, Notify }) {
    const ship = (by: string) =>
      jobs.schedule(Ship, { to: 'Oslo' }, { tenantId: 't', continueWith: { job: Notify, params: { by } } });
    await ship('written');
    await work([job(Ship, () => {})]);
    await ship('stored');
  },
  async open({ admin, work, job, Ship, Notify, Review }) {
    const seen: string[] = [];
    await work([
      job(Ship, ({ to }) => seen.push(to)),
      job(Notify, ({ by }, { tenantId }) => seen.push(`${by} for ${tenantId}`)),
      job(Review, () => seen.push('review')),
    ]);
    expect(seen.sort()).toEqual(['Oslo', 'review', 'review', 'stored for t', 'written for t']);
    const { messages } = await admin.list({ type: 'notify' });
    expect(messages).toMatchObject(Array(2).fill({ stream: 'mail', priority: 3 }));
  },
};

cases['schedules fire with their parameters and tenant, unless they were disabled'] = {
  async store({ kit, jobs, work, job, Ship, Review }) {
    await kit.reset({ now: '2030-01-01T12:00:00Z' });
    const daily = { cron: '0 2 * * *', timeZone: 'Asia/Tokyo', misfire: 'skip', skipIfUnfinished: true } as const;
    await jobs.upsertRecurring(Ship, { ...daily, id: 'on', tenantId: 't', params: { to: 'Oslo' } });
    await jobs.upsertRecurring(Ship, { ...daily, id: 'off', params: { to: 'nowhere' } });
    await jobs.disableRecurring('off');
    await work([job(Ship, () => {}), job(Review, () => {}, { recurring: [{ cron: '0 3 * * *' }] })], '1d');
  },
  async open({ admin, work, job, Ship, Review }) {
    const seen: string[] = [];
    const handlers = [
      job(Ship, ({ to }, { tenantId, scheduledAt }) =>
        seen.push(`${to} for ${tenantId} at ${scheduledAt.getUTCHours()}`),
      ),
      job(Review, () => seen.push('review'), { recurring: [{ cron: '0 3 * * *' }] }),
    ];
    await work(handlers, '1d');
    expect(seen.sort()).toEqual(['Oslo for t at 17', 'review']);
    expect(await admin.schedules.list()).toHaveLength(3);
  },
};

cases['a paused stream stays paused until it is resumed'] = {
  async store({ admin, queue, Note }) {
    await admin.pause('mail');
    return queue.enqueue(Note, 'held', { stream: 'mail' });
  },
  async open({ admin, work, handler, Note }, id) {
    await work([handler(Note, () => {})]);
    expect(await admin.get(id)).toMatchObject({ state: 'New' });
    expect(await admin.resume('mail')).toBe(true);
    await work([handler(Note, () => {})]);
    expect(await admin.get(id)).toMatchObject({ state: 'Succeeded' });
  },
};

cases['what a lost worker held runs again, unless its cancellation was requested'] = {
  async store({ schema, queue, Note }, release) {
    const ids = await queue.enqueueMany(Note, [{ payload: 'wanted' }, { payload: 'unwanted' }]);
    const options = { schema, instanceId: 'lost', consumers: { default: { maxConcurrentHandlers: 2 } } };
    const worker = startChild(harness, require.resolve('./fixtures/released-hanging-worker'), options, {
      RELEASE: release,
    });
    await worker.says('wanted');
    await worker.says('unwanted');
    await worker.kill();
    expect(await queue.cancel(ids[1])).toBe('requested');
    return ids;
  },
  async open({ admin, work, handler, Note }, [wanted, unwanted]) {
    expect(await admin.count({ state: 'InProgress', owner: 'lost' })).toBe(2);
    const seen: unknown[] = [];
    await work([handler(Note, ({ payload }) => seen.push(payload))], '2h');
    expect(seen).toEqual(['wanted']);
    expect(await admin.get(wanted)).toMatchObject({ state: 'Succeeded' });
    expect(await admin.get(unwanted)).toMatchObject({ state: 'Cancelled' });
  },
};

testStoredData(harness, 1, cases);

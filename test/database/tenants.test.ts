import { setImmediate as tick } from 'node:timers/promises';
import { AsyncLocalStorage } from 'node:async_hooks';
import { currentTenant, defineJob, defineMessage, handler, job, withTenant, type Middleware } from 'typeorm-outbox';
import { gate, useHarness } from '../support/harness';

const t = useHarness();
const queue = () => t.host().queue('autocommit');
const consumers = { default: {} };
const Parent = defineMessage<number>('parent');
const Child = defineMessage<number>('child');
const Task = defineJob('task');

describe('tenants', () => {
  test.each([false, true])('pass to all that a run enqueues, with transactional %s', async (transactional) => {
    const other = t.host();
    const handlers = [
      handler(
        Parent,
        async (_, context) => {
          await context.queue.enqueueMany(Child, [{ payload: 1 }]);
          await context.jobs.schedule(Task);
        },
        { transactional },
      ),
      job(Task, () => t.dataSource.transaction((tx) => other.queue(tx).enqueue(Child, 2))),
    ];
    await queue().enqueue(Parent, 0, { tenantId: 'acme', correlationId: 'c' });

    await t.host({ handlers, consumers }).drain();

    expect(await t.count('message', `tenant_id = 'acme' AND correlation_id = 'c'`)).toBe(4);
  });

  test('stay apart in runs that overlap, and a run with none sees none', async () => {
    const all = gate();
    const seen: unknown[] = [];
    let started = 0;
    const run = handler(Parent, async ({ payload }) => {
      if (++started === 3) all.open();
      await all.opened;
      seen[payload] = currentTenant() ?? 'none';
    });
    await queue().enqueueMany(Parent, [{ payload: 0, tenantId: 'a' }, { payload: 1, tenantId: 2 }, { payload: 2 }]);

    await withTenant('starter', () => t.host({ handlers: [run], consumers }).drain());

    expect(seen).toEqual(['a', '2', 'none']);
  });

  test('reach a failure handler and a dispatched handler', async () => {
    const seen: unknown[] = [];
    const record = () => seen.push(currentTenant());
    const handlers = [
      job(Task, () => Promise.reject(new Error())),
      handler(Task.failed, record),
      handler(Child, record),
    ];
    const host = t.host({ handlers, consumers });
    await host.jobs('autocommit').schedule(Task, undefined, { tenantId: 'failed' });

    await host.drain();
    await withTenant('sent', () => host.dispatcher.send(Child, 1));

    expect(seen).toEqual(['failed', 'sent']);
  });

  test('come from the nearest withTenant, unless the enqueue names one', async () => {
    const early = queue();
    const ids = await withTenant('outer', async () => {
      await tick();
      const inner = await withTenant(5, () => early.enqueue(Child, 1));
      return [inner, await early.enqueue(Child, 2), await early.enqueue(Child, 3, { tenantId: 'named' })];
    });
    ids.push(await early.enqueue(Child, 4));

    const messages = await Promise.all(ids.map(t.get));
    expect(messages.map((message) => message!.tenantId)).toEqual(['5', 'outer', 'named', undefined]);
    expect(currentTenant()).toBeUndefined();
  });

  test('can change inside a run, which keeps its correlation id', async () => {
    const fanOut = handler(Parent, (_, context) => withTenant('b', () => context.queue.enqueue(Child, 1)));
    await queue().enqueue(Parent, 0, { tenantId: 'a', correlationId: 'c' });

    await t.host({ handlers: [fanOut], consumers }).drain();

    expect(await t.count('message', `type = 'child' AND tenant_id = 'b' AND correlation_id = 'c'`)).toBe(1);
  });

  test.each(['', undefined, null, NaN])('withTenant refuses %p', (id) => {
    expect(() => withTenant(id as never, () => {})).toThrow('The tenant of withTenant');
  });

  test('requireTenant refuses a message, a job or a schedule that has none', async () => {
    const Own = defineMessage<number>('own', { requireTenant: true });
    const OwnJob = defineJob('own.job', { requireTenant: true });
    const jobs = t.host().jobs('autocommit');
    const cron = '0 0 1 1 *';
    const writes = [
      () => queue().enqueue(Own, 1),
      () => queue().enqueueMany(Own, [{ payload: 1, tenantId: 'a' }, { payload: 2 }]),
      () => jobs.schedule(OwnJob),
      () => jobs.upsertRecurring(OwnJob, { cron }),
    ];

    for (const write of writes) await expect(write()).rejects.toThrow('requires a tenant');
    await expect(t.worker([job(OwnJob, () => {}, { recurring: [{ cron }] })])).rejects.toThrow('requires a tenant');
    expect(await t.count('message')).toBe(0);
    expect(await t.count('schedule')).toBe(0);

    for (const write of writes) await withTenant('a', async () => void (await write()));
    expect(await t.count('message')).toBe(4);
    expect(await t.count('schedule', `tenant_id = 'a'`)).toBe(1);
  });
});

describe('middleware', () => {
  test("opens the application's scope around each run of a message or a job", async () => {
    const scope = new AsyncLocalStorage<string>();
    const seen: unknown[] = [];
    const middleware: Middleware = (message, { attempt }, next) =>
      scope.run(`${message.type} ${attempt} ${currentTenant()}`, next);
    const handlers = [
      handler(Parent, (_, { attempt }) => seen.push(scope.getStore()) && attempt === 1 && Promise.reject(new Error())),
      job(Task, () => seen.push(scope.getStore())),
    ];
    await queue().enqueue(Parent, 0, { tenantId: 'a' });
    await t.host().jobs('autocommit').schedule(Task, undefined, { tenantId: 'b' });

    await t.host({ handlers, consumers, middleware }).drain();

    expect(seen.sort()).toEqual(['parent 1 a', 'parent 2 a', 'task 1 b']);
  });

  test("shares a transactional handler's transaction", async () => {
    const managers: unknown[] = [];
    const middleware: Middleware = (_, { manager }, next) => (managers.push(manager), next());
    const handlers = [handler(Parent, (_, { manager }) => managers.push(manager), { transactional: true })];
    await queue().enqueue(Parent, 0);

    await t.host({ handlers, consumers, middleware }).drain();

    expect(managers[0] === managers[1] && managers[0] !== t.dataSource.manager).toBe(true);
  });

  test.each<[string, Middleware, string]>([
    ['throws', () => Promise.reject(new Error('no such tenant')), 'no such tenant'],
    ['never calls next', () => Promise.resolve(), 'without calling next'],
    ["swallows the handler's error", (_, __, next) => next().catch(() => {}), 'no luck'],
  ])('that %s fails the attempt', async (_, middleware, reason) => {
    await t.worker([job(Task, () => Promise.reject(new Error('no luck')))], { middleware });

    const { error } = await t.reaches(await t.host().jobs('autocommit').schedule(Task), 'Failed');

    expect(error!.message).toContain(reason);
  });
});

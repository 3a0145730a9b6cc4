import { setTimeout as sleep } from 'node:timers/promises';
import { currentTenant, defineJob, defineWorkflow, job, StepFailedError, workflow, type Flow } from 'typeorm-outbox';
import { z } from 'zod';
import { aborted, gate, until } from '../support/harness';
import { onBabelfish } from '../support/sql-server';
import { intercept } from '../support/worker-seam';
import { Double, double, Go, Main, useWorkflows } from './fixtures/workflow-kit';

const t = useWorkflows();
const Task = defineJob('task', { schema: z.string(), result: z.string() });
const FAR = { streams: ['default', 'far'] };

/** Each child's value, or the name of its error. */
const settled = async (results: Promise<PromiseSettledResult<unknown>[]>) =>
  (await results).map((one) => (one.status === 'fulfilled' ? (one.value ?? 'done') : one.reason.error.name));

test('a map runs on all workers, gives its results in order, and runs its parent once more', async () => {
  // More than one transaction writes, except on Babelfish, which takes a minute to settle that many.
  const length = onBabelfish ? 100 : 2100;
  const [ran, items] = [jest.fn(), Array.from({ length }, (_, n) => n)];
  const options = { consumers: { default: { prefetch: length / 10 } } };
  const other = await t.worker([double], options);

  const results = await t.outcomeOf((flow) => (ran(), flow.map('load', Double, items)), [double], options);

  expect(results).toEqual(items.map((n) => n * 2));
  expect([ran.mock.calls.length, await t.count('body'), other.events.length > 0]).toEqual([2, length + 1, true]);
});

test('a map of nothing does not wait', async () => {
  const ran = jest.fn();
  expect(await t.outcomeOf((flow) => (ran(), flow.map('load', Double, [])))).toEqual([]);
  expect(ran).toHaveBeenCalledTimes(1);
});

test('a child inherits the tenant and correlation id, and has its own stream, retry and schemas', async () => {
  const result = z.object({ at: z.coerce.date(), seen: z.any() });
  const Child = defineJob('child', { stream: 'far', retry: { maxAttempts: 2 }, requireTenant: true, result });
  const child = job(Child, (_, { attempt, correlationId }) => {
    if (attempt === 1) throw new Error('no');
    return { at: new Date(5), seen: [currentTenant(), correlationId] };
  });
  await t.worker([child], { ...FAR, consumers: { far: {} } });
  await t.deploy(
    async (flow) => {
      const { at, seen } = await flow.run('child', Child, undefined, { priority: 3 });
      return [at.getTime(), seen, flow.tenantId, await flow.step('tenant', currentTenant)];
    },
    [],
    FAR,
  );

  const id = await t.jobs().schedule(Main, undefined, { tenantId: 'acme', correlationId: 'request' });

  expect(await t.resultOf(id)).toEqual([5, ['acme', 'request'], 'acme', 'acme']);
  expect(await t.get((await t.childrenOf(id))[0]!)).toMatchObject({ parentId: id, stream: 'far', priority: 3 });
});

test('a child may be a workflow, even in the one slot of its parent', async () => {
  const Sum = defineWorkflow('sum', { schema: z.number(), result: z.number() });
  const sum = workflow(Sum, async (n, flow): Promise<number> => n && n + (await flow.run('rest', Sum, n - 1)));
  const consumers = { default: { maxConcurrentHandlers: 1 } };

  expect(await t.outcomeOf((flow) => flow.map('sums', Sum, [3, 1]), [sum], { consumers })).toEqual([6, 1]);
});

test('the first failure cancels the children that wait or run, and is thrown when they have ended', async () => {
  const began = gate();
  const task = job(Task, async (what, { signal, snooze }) => {
    if (what === 'waits') snooze('1h');
    if (what === 'runs') await (began.open(), aborted(signal));
    if (what === 'fails') await began.opened.then(() => Promise.reject(new RangeError('no')));
    return what;
  });
  const { id } = await t.begin(
    (flow) =>
      flow
        .map('all', Task, ['waits', 'runs', 'fails'])
        .catch((e) => [e instanceof StepFailedError, e.step, e.error.name]),
    [task],
  );

  expect(await t.resultOf(id)).toEqual([true, 'all', 'RangeError']);
  const children = await Promise.all((await t.childrenOf(id)).map(t.get));
  expect(children.map((child) => child!.state)).toEqual(['Cancelled', 'Cancelled', 'Failed']);
});

test("with onFailure: 'continue' the parent learns how each child ended, and its progress counts them", async () => {
  const task = job(Task, (what, { snooze }) =>
    what === 'fails' ? Promise.reject(new RangeError('no')) : what === 'waits' ? snooze('1h') : what,
  );
  const { id, worker } = await t.begin(
    (flow) => settled(flow.map('all', Task, ['ok', 'fails', 'waits', 'waits'], { onFailure: 'continue' })),
    [task],
  );
  await t.waits(id, 'all');
  await worker.drain();
  expect((await t.get(id))!.progress).toEqual({ done: 2, total: 4 });

  const [, , cancelled, deleted] = await t.childrenOf(id);
  await t.jobs().cancel(cancelled!);
  await t.admin().delete(deleted!);

  expect(await t.resultOf(id)).toEqual(['ok', 'RangeError', 'CancelledError', 'DeletedError']);
});

test("a child's result outlives the child, and a replay gets its first end even if an operator tries to retry it", async () => {
  let isMended = false;
  const task = job(Task, (what) => (what === 'fails' && !isMended ? Promise.reject(new RangeError('no')) : what));
  const run = async (flow: Flow) => {
    const results = await settled(flow.map('all', Task, ['ok', 'fails'], { onFailure: 'continue' }));
    return flow.waitFor('go', Go).then(() => results);
  };
  const { id } = await t.begin(run, [task]);
  await t.waits(id, 'go');
  const [, failed] = await t.childrenOf(id);
  isMended = true;
  expect(await t.admin().retry(failed!)).toMatchObject({ changed: 0, skipped: 1 });

  const purger = await t.worker([task], { retention: { keepFor: 1, sweepInterval: 20 } });
  await until(async () => (await t.count('body')) === 1);
  await purger.stop();
  await t.jobs().signal(id, Go);

  expect(await t.resultOf(id)).toEqual(['ok', 'RangeError']);
});

test('one slow look at the children does not put off the next for long', async () => {
  const wasSlow = gate();
  let isNextSlow = false;
  intercept('task', async (proceed, { name }) => {
    if (name !== 'check the children of workflows' || !isNextSlow) return proceed();
    isNextSlow = false;
    await sleep(2000);
    wasSlow.open();
  });
  const { id } = await t.begin((flow) => flow.run('child', Double, 1).catch(({ error }) => error.name));
  await t.waits(id, 'child');
  isNextSlow = true;
  await wasSlow.opened;

  await t.jobs().cancel((await t.childrenOf(id))[0]!);

  expect(await t.resultOf(id)).toBe('CancelledError');
});

import { defineJob, defineThrottle, defineWorkflow, handler, job, workflow, type Flow } from 'typeorm-outbox';
import { z } from 'zod';
import { outboxes } from '../../lib/messaging/messaging';
import { eraseIfGone } from '../../lib/storage/attachments';
import { aborted, gate, until } from '../support/harness';
import { useLedger } from '../support/ledger';
import { testLocking } from '../support/sql-server';
import { Double, double, Go, Main, ONCE, useWorkflows } from './fixtures/workflow-kit';

const t = useWorkflows();
const ledger = useLedger(t);
const Task = defineJob('task', { schema: z.string(), result: z.string() });

/** Work that fails for the given names until it is mended, and notes each call. */
function breakable(...broken: string[]) {
  const calls: string[] = [];
  const work = (name: string) => (calls.push(name), broken.includes(name) ? Promise.reject(new Error(name)) : name);
  const step = (flow: Flow, name: string) => flow.step(name, () => work(name), ONCE);
  return { calls, work, step, mend: () => void (broken.length = calls.length = 0) };
}

describe('a cancel', () => {
  test('stops the running step, commits none of it, and runs no more of the function', async () => {
    const [began, left] = [gate(), jest.fn()];
    const { id } = await t.begin((flow) =>
      flow
        .step('apply', ({ manager, signal }) => ledger.add(manager, 1).then(() => (began.open(), aborted(signal))), {
          transactional: true,
        })
        .finally(left),
    );
    await began.opened;

    expect(await t.jobs().cancel(id)).toBe('requested');

    await t.reaches(id, 'Cancelled');
    expect([await ledger.balance(), await t.rowsBeside(), left.mock.calls]).toEqual([0, {}, []]);
  });

  test('reaches children and grandchildren, and a retry revives only those', async () => {
    const Middle = defineWorkflow('middle', { schema: z.string(), result: z.string() });
    const [began, calls] = [gate(), [] as string[]];
    let hangs = true;
    const { id } = await t.begin(
      (flow) => flow.map('all', Middle, ['done', 'hangs']),
      [
        workflow(Middle, (what, flow) => flow.run('task', Task, what)),
        job(Task, async (what, { signal }) => {
          calls.push(what);
          if (what === 'hangs' && hangs) await (began.open(), aborted(signal));
          return what;
        }),
      ],
    );
    await began.opened;
    await until(async () => (await t.get(id))!.progress?.done === 1);

    await t.jobs().cancel(id);
    await until(async () => (await t.count('outcome', `state = 'Cancelled'`)) === 3);
    hangs = false;
    await t.admin().retry(id);

    expect([await t.resultOf(id), calls.sort()]).toEqual([
      ['done', 'hangs'],
      ['done', 'hangs', 'hangs'],
    ]);
  });
});

describe("an operator's retry", () => {
  test('resumes at the step that failed, with new attempts, and keeps a failure that was dealt with', async () => {
    const { calls, step, mend } = breakable('optional', 'charge');
    const { id } = await t.begin(async (flow) => [
      await step(flow, 'optional').catch(() => step(flow, 'fallback')),
      await step(flow, 'charge').catch((cause) => {
        throw new Error('Not charged.', { cause });
      }),
    ]);
    await t.reaches(id, 'Failed');

    mend();
    await t.admin().retry(id);

    expect([await t.resultOf(id), calls]).toEqual([['fallback', 'charge'], ['charge']]);
  });

  test('redoes all parallel steps that failed, though another succeeded after them', async () => {
    const { calls, step, mend } = breakable('a', 'b');
    const bothFailed = () => until(async () => (await t.count('workflow_step', `state = 'Failed'`)) === 2);
    const { id } = await t.begin((flow) => Promise.all([step(flow, 'a'), step(flow, 'b'), flow.step('c', bothFailed)]));
    await t.reaches(id, 'Failed');

    mend();
    await t.admin().retry(id);

    expect([await t.resultOf(id), calls]).toEqual([
      ['a', 'b', true],
      ['a', 'b'],
    ]);
  });

  test('runs again only the children that did not succeed', async () => {
    const { calls, work, mend } = breakable('b');
    const consumers = { default: { maxConcurrentHandlers: 1 } };
    const { id } = await t.begin((flow) => flow.map('all', Task, ['a', 'b']), [job(Task, work)], { consumers });
    await t.reaches(id, 'Failed');

    mend();
    await t.admin().retry(id);

    expect([await t.resultOf(id), calls]).toEqual([['a', 'b'], ['b']]);
  });

  test('finds the children that went on while the workflow was Failed', async () => {
    const [{ step, mend }, goOn] = [breakable('charge'), gate<string>()];
    const task = jest.fn(() => goOn.opened);
    const { id, worker } = await t.begin(
      (flow) => Promise.all([flow.run('child', Task, ''), step(flow, 'charge')]),
      [job(Task, task)],
    );
    await t.reaches(id, 'Failed');
    goOn.open('child');
    await worker.drain();

    mend();
    await t.admin().retry(id);

    expect([await t.resultOf(id), task.mock.calls.length]).toEqual([['child', 'charge'], 1]);
  });
});

describe('all that is kept beside a workflow', () => {
  const run = async (flow: Flow) => {
    await flow.progress({ done: 1 });
    await flow.run('child', Double, 1);
    await flow.waitFor('first', Go);
    await flow.waitFor('second', Go);
  };

  test('stays while it is unfinished, and goes with it at its retention', async () => {
    const { id } = await t.begin(run, [double], { retention: { keepFor: 1, sweepInterval: 20 } });
    await t.jobs().signal(id, Go);
    await t.waits(id, 'second');
    await until(async () => (await t.count('body')) === 1);
    expect(await t.rowsBeside()).toEqual({ job_progress: 1, workflow_step: 3, workflow_child: 1, workflow_signal: 1 });

    await t.jobs().signal(id, Go);

    await until(async () => (await t.count('body')) === 0);
    expect(await t.rowsBeside()).toEqual({});
  });

  testLocking('stays if a sweep meets a deletion that then rolls back', async () => {
    const { id, worker } = await t.begin((flow) => flow.step('once', () => {}).then(() => flow.waitFor('go', Go)));
    await t.waits(id, 'go');
    await worker.stop();
    const runner = t.dataSource.createQueryRunner();
    t.onCleanup(() => runner.release());
    const { connections } = outboxes.get(worker)!.store;

    await runner.startTransaction();
    await runner.query(`DELETE FROM ${t.table('body')} WHERE id = '${id}'`);
    const swept = eraseIfGone(connections.in('autocommit'), [id]);
    await t.count('workflow_signal');
    await runner.rollbackTransaction();
    await swept;

    expect(await t.rowsBeside()).toEqual({ workflow_step: 2 });
  });

  test('goes when an operator deletes it, and its unfinished children are cancelled', async () => {
    const { id } = await t.begin(run);
    await t.jobs().signal(id, Go);
    await t.waits(id, 'child');
    const [child] = await t.childrenOf(id);

    await until(async () => (await t.admin().delete(id)).changed);

    await t.reaches(child!, 'Cancelled');
    await until(async () => Object.keys(await t.rowsBeside()).length === 0);
  });
});

describe('a workflow may', () => {
  test('recur, with steps of its own for each occurrence', async () => {
    const seen: string[] = [];
    const run = async (_: undefined, flow: Flow) => {
      const at = await flow.step('at', () => flow.scheduledAt);
      await flow.run('child', Double, 1);
      seen.push(at === flow.scheduledAt.toISOString() ? `${at} ${flow.tenantId}` : 'changed');
    };
    await t.worker([double, workflow(Main, run, { recurring: [{ cron: '* * * * * *', tenantId: 'acme' }] })]);

    await until(() => seen.length >= 2);

    expect([...new Set(seen)].slice(0, 2)).toEqual(Array(2).fill(expect.stringMatching(/\.000Z acme$/)));
  });

  test('have an ordering key, which it holds while it waits', async () => {
    const ids = await t.jobs().scheduleMany(Main, [{ orderingKey: 'k' }, { orderingKey: 'k' }]);
    await t.jobs().signal(ids[1]!, Go);
    const worker = await t.deploy((flow) => flow.waitFor('go', Go));
    await t.waits(ids[0]!, 'go');
    await worker.drain();
    expect(await t.get(ids[1]!)).toMatchObject({ state: 'New', parked: true });

    await t.jobs().signal(ids[0]!, Go);

    await t.reaches(ids[1]!, 'Succeeded');
  });

  test('have a key, which joins callers only until it has begun', async () => {
    const schedule = () => t.jobs().schedule(Main, undefined, { key: 'k' });
    const [first, joined] = [await schedule(), await schedule()];
    await t.deploy((flow) => flow.waitFor('go', Go));
    await t.waits(first, 'go');

    expect([joined === first, (await schedule()) === first]).toEqual([true, false]);
  });

  test('share a throttle with its children, since it holds no place while it waits', async () => {
    const throttle = defineThrottle('one', { concurrency: 1 });
    const [Parent, Child] = [defineWorkflow('parent', { throttle }), defineJob<number>('child', { throttle })];
    let [running, most] = [0, 0];
    const work = async () => {
      most = Math.max(most, ++running);
      await t.count('body');
      running--;
    };
    const parent = workflow(Parent, async (_, flow) => {
      await flow.step('before', work);
      await flow.map('all', Child, [1, 2]);
      await flow.step('after', work);
    });
    const [worker] = await Promise.all([1, 2].map(() => t.worker([parent, job(Child, work)])));

    const ids = await t.jobs().scheduleMany(Parent, [{}, {}, {}]);

    await Promise.all(ids.map((id) => worker!.resultOf(Parent, id)));
    expect(most).toBe(1);
  });

  test('have a failure handler and a continuation, which its waits do not set off', async () => {
    const Next = defineJob('next');
    const Chained = defineWorkflow<boolean>('chained', { continueWith: Next });
    const [next, failed] = [jest.fn(), jest.fn()];
    const chained = workflow(Chained, async (fails, flow) => {
      await flow.run('child', Double, 1);
      if (fails) throw new Error('no');
    });
    await t.jobs().scheduleMany(Chained, [{ params: true }, { params: false }]);

    await t
      .host({
        consumers: { default: {} },
        handlers: [chained, double, job(Next, next), handler(Chained.failed, failed)],
      })
      .drain();

    expect([next.mock.calls.length, failed.mock.calls.length]).toEqual([1, 1]);
  });
});

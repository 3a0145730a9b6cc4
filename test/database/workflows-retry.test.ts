import { defineJob, defineWorkflow, job, workflow, type ActionResult, type Flow } from 'typeorm-outbox';
import type { MessagingOptions } from 'typeorm-outbox';
import { z } from 'zod';
import { command } from '../support/cli';
import { call, dashboardKit } from '../support/dashboard';
import { gate, until } from '../support/harness';
import { useLedger } from '../support/ledger';
import { Go, Main, ONCE, useWorkflows } from './fixtures/workflow-kit';

const t = useWorkflows();
const ledger = useLedger(t);
const Task = defineJob('task', { schema: z.string(), result: z.string() });
const Inner = defineWorkflow('inner', { schema: z.number(), result: z.any() });

type Handlers = NonNullable<MessagingOptions['handlers']>;

let broken: string[];
let calls: string[];
beforeEach(() => ([broken, calls] = [[], []]));

function work(name: string): string {
  calls.push(name);
  if (broken.includes(name)) throw new Error(`${name} is broken`);
  return name;
}

const step = (flow: Flow, name: string) => flow.step(name, () => work(name), ONCE);
const task = job(Task, work);
const mend = () => ([broken, calls] = [[], []]);
const reasonsOf = ({ reasons }: ActionResult) => reasons?.map(({ code }) => code);
const failedSteps = (count: number) => until(async () => (await t.count('workflow_step', `state = 'Failed'`)) >= count);

/** Schedules a workflow with these names broken, and runs it as far as it goes. No worker runs between two drains. */
async function begin(names: string[], run: (flow: Flow) => unknown, others: Handlers = [task], slots = 10) {
  broken = names;
  const handlers = [workflow(Main, (_, flow) => run(flow)), ...others];
  const drain = () => t.host({ consumers: { default: { maxConcurrentHandlers: slots } }, handlers }).drain();
  const id = await t.jobs().schedule(Main);
  await drain();
  return { id, drain, children: await t.childrenOf(id) };
}

const saga = async (flow: Flow) => {
  await step(flow, 'charge');
  try {
    return await step(flow, 'ship');
  } catch (error) {
    await step(flow, 'refund');
    throw error;
  }
};

/** `debit`, and then a child of its own or, at depth 0, `mail`. */
const inner = workflow(Inner, async (depth, flow) => {
  await step(flow, `debit ${depth}`);
  return depth > 0 ? flow.run('deeper', Inner, depth - 1) : step(flow, 'mail');
});

describe('a failed child and its failed parent', () => {
  type Ids = { parent: string; child: string; drain: () => Promise<void> };
  const retry = (id: string) => t.admin().retry(id);
  const WAYS: Record<string, (ids: Ids) => Promise<unknown>> = {
    'the parent alone': ({ parent }) => retry(parent),
    'both by a filter': () => t.admin().retry({ state: 'Failed' }),
    'both, in a batch each': () => t.admin().retry({ state: 'Failed' }, { batchSize: 1 }),
    'both at once': ({ parent, child }) => Promise.all([retry(child), retry(parent)]),
    'the parent, then the child': ({ parent, child }) => retry(parent).then(() => retry(child)),
    'the child, then the parent': ({ parent, child }) => retry(child).then(() => retry(parent)),
    async 'the parent once the child has succeeded'({ parent, child, drain }) {
      await retry(child).then(drain);
      await retry(parent);
    },
    async 'the parent once the child has succeeded and is deleted'({ parent, child, drain }) {
      await retry(child).then(drain);
      await t.admin().delete(child);
      await retry(parent);
    },
    async 'the parent once the child is deleted'({ parent, child }) {
      await t.admin().delete(child);
      await retry(parent);
    },
  };

  test.each(Object.entries(WAYS))('charge once, under one id, after a retry of %s', async (_name, retryThem) => {
    const ids = new Set<string>();
    const charge = job(
      Task,
      async (name, { manager, jobId }) => (ids.add(jobId), await ledger.add(manager, 1), work(name)),
      { transactional: true },
    );
    const { id, drain, children } = await begin(['charge'], (flow) => flow.run('pay', Task, 'charge'), [charge]);

    mend();
    await retryThem({ parent: id, child: children[0]!, drain });
    await drain();

    expect(await t.get(id)).toMatchObject({ state: 'Succeeded', result: 'charge' });
    expect({ balance: await ledger.balance(), ids: [...ids] }).toEqual({ balance: 1, ids: children });
  });

  test('run once for each bulk retry while the child stays broken', async () => {
    const { id, drain } = await begin(['a'], (flow) => flow.run('child', Task, 'a'));

    for (const runs of [2, 3]) {
      expect(await t.admin().retry({ state: 'Failed' })).toMatchObject({ changed: 2 });
      await t.host({ consumers: { default: {} }, handlers: [task] }).drain();
      await drain();
      expect({ state: (await t.get(id))!.state, runs: calls.length }).toEqual({ state: 'Failed', runs });
    }
  });
});

describe("a parent's retry", () => {
  test.each([{ state: 'Failed' } as const, 'parent'])('resumes child workflows to any depth (%j)', async (target) => {
    const { id, drain } = await begin(['mail'], (flow) => flow.run('child', Inner, 2), [inner]);

    mend();
    await t.admin().retry(target === 'parent' ? id : target);
    await drain();

    expect({ calls, result: (await t.get(id))!.result }).toEqual({ calls: ['mail'], result: 'mail' });
    expect(await t.admin().count()).toBe(4);
  });

  test.each([{ state: 'Failed' } as const, { state: ['Failed', 'Cancelled'] } as const, 'parent'])(
    'revives the children that the first failure cancelled (%j)',
    async (target) => {
      const Late = defineJob('late', { schema: z.string(), result: z.string() });
      const late = job(Late, (name, { snooze }) => (broken.length > 0 && name > 'b' ? snooze('1h') : work(name)));
      const { id, drain, children } = await begin(['b'], (flow) => flow.map('all', Late, [...'abcd']), [late], 1);
      expect(await t.admin().count({ state: 'Cancelled' })).toBe(2);

      mend();
      await t.admin().retry(target === 'parent' ? id : target);
      await drain();

      expect({ calls: calls.sort(), result: (await t.get(id))!.result }).toEqual({
        calls: [...'bcd'],
        result: [...'abcd'],
      });
      expect(await t.childrenOf(id)).toEqual(children);
    },
  );

  test('revives a child that failed after the parent had', async () => {
    const run = (flow: Flow) => Promise.all([flow.run('a', Task, 'a'), flow.run('b', Task, 'b', { delay: '1h' })]);
    const { id, drain } = await begin(['a', 'b'], run);
    await t.admin().runNow({ type: 'task' }).then(drain);

    mend();
    await t.admin().retry(id).then(drain);

    expect({ calls: calls.sort(), result: (await t.get(id))!.result }).toEqual({ calls: [...'ab'], result: [...'ab'] });
  });

  test.each(['has', 'has not'])('resumes the child of a cancelled parent, if a worker %s seen it', async (has) => {
    const waiting = workflow(Inner, async (_, flow) => [await step(flow, 'debit'), await flow.waitFor('go', Go)][0]);
    const { id, drain, children } = await begin([], (flow) => flow.run('child', Inner, 0), [waiting]);
    await (has === 'has' ? t.admin().cancel(id).then(drain) : t.admin().cancel({ all: true }));
    expect(reasonsOf(await t.admin().retry(children))).toEqual(['retryParent']);

    await t.admin().retry(id).then(drain);
    await t.jobs().signal(children[0]!, Go).then(drain);

    expect({ calls, result: (await t.get(id))!.result }).toEqual({ calls: ['debit'], result: 'debit' });
  });

  test('is skipped if a child workflow is gone, with the record of what it had done', async () => {
    const { id, children } = await begin(['mail'], (flow) => flow.run('child', Inner, 0), [inner]);
    await t.admin().delete(children);

    expect(reasonsOf(await t.admin().retry(id))).toEqual(['childRemoved']);
  });

  test('is skipped if a child workflow has compensated for its failure', async () => {
    await begin(['ship'], (flow) => flow.run('child', Inner, 0), [workflow(Inner, (_, flow) => saga(flow))]);

    const result = await t.admin().retry({ state: 'Failed' });

    expect(result).toMatchObject({ changed: 0, skipped: 2 });
    expect(reasonsOf(result)!.sort()).toEqual(['childCompensated', 'compensated']);
  });
});

describe("a child's retry", () => {
  const fallBack = (flow: Flow, child: Promise<unknown>) => child.catch(() => step(flow, 'fallback'));

  test.each<[string, (flow: Flow) => unknown]>([
    ['has succeeded', (flow) => fallBack(flow, flow.run('child', Task, 'a'))],
    ['still waits', (flow) => fallBack(flow, flow.run('child', Task, 'a')).then(() => flow.waitFor('go', Go))],
    ['has failed later', (flow) => fallBack(flow, flow.run('child', Task, 'a')).then(() => step(flow, 'b'))],
    ['got it from a map', (flow) => flow.map('all', Task, ['a'], { onFailure: 'continue' })],
  ])('is skipped if the parent has dealt with the failure, and %s', async (_name, run) => {
    const { children } = await begin(['a', 'b'], run);

    expect(await t.admin().retry(children)).toMatchObject({
      changed: 0,
      skipped: 1,
      reasons: [{ code: 'handledByParent', count: 1, ids: children, text: expect.stringContaining('dealt with') }],
    });
  });

  test('is skipped if a workflow further up has dealt with the failure', async () => {
    await begin(['mail'], (flow) => fallBack(flow, flow.run('child', Inner, 2)), [inner]);

    expect(await t.admin().retry({ state: 'Failed' })).toMatchObject({ changed: 0, reasons: [{ count: 3 }] });
  });

  test('is skipped if the parent is gone', async () => {
    const { id, children } = await begin(['a'], (flow) => fallBack(flow, flow.run('child', Task, 'a')));
    await t.admin().delete(id);

    expect(reasonsOf(await t.admin().retry(children))).toEqual(['parentRemoved']);
  });

  test('is skipped while the parent runs, since it may be reading the failure', async () => {
    const [began, goOn] = [gate(), gate()];
    const Away = defineJob('away', { schema: z.string(), stream: 'away' });
    broken = ['a'];
    const slow = () => (began.open(), goOn.opened);
    const { id } = await t.begin((flow) => Promise.all([flow.run('child', Away, 'a'), flow.step('slow', slow)]), [], {
      streams: ['away'],
    });
    await began.opened;
    const child = await until(async () => (await t.childrenOf(id))[0]);
    await t.host({ streams: ['away'], consumers: { away: {} }, handlers: [job(Away, work)] }).drain();

    const result = await t.admin().retry(child);
    goOn.open();

    expect(reasonsOf(result)).toEqual(['parentBusy']);
  });

  test('counts for a parent that still waits for the others', async () => {
    const Late = defineJob('late', { schema: z.string(), result: z.string() });
    const late = job(Late, (name, { snooze }) => (broken.length > 0 && name === 'b' ? snooze('1h') : work(name)));
    const run = (flow: Flow) => flow.map('all', Late, [...'ab'], { onFailure: 'continue' });
    const { id, drain, children } = await begin(['a'], run, [late]);

    mend();
    await t.admin().retry(children[0]!);
    await t.admin().runNow(children[1]!).then(drain);

    expect((await t.get(id))!.result).toEqual([...'ab'].map((value) => ({ status: 'fulfilled', value })));
  });
});

describe("a workflow's retry", () => {
  /** A step that ends only once so many others have failed. */
  const slow = (flow: Flow, failures = 1) => flow.step('slow', () => failedSteps(failures).then(() => undefined));
  const refundAndThrow = (flow: Flow) => async (error: unknown) => {
    await step(flow, 'refund');
    throw error;
  };

  test.each<[string, (flow: Flow) => unknown]>([
    ['in a catch', saga],
    ['in a finally', (flow) => step(flow, 'ship').finally(() => step(flow, 'refund'))],
    [
      'before an error with a cause',
      (flow) => saga(flow).catch((cause: unknown) => Promise.reject(new Error('Not shipped.', { cause }))),
    ],
    [
      'after a wait',
      (flow) => step(flow, 'ship').catch((error) => flow.sleep('pause', 0).then(() => refundAndThrow(flow)(error))),
    ],
    [
      'after a sibling had ended',
      async (flow) => {
        const [shipped] = await Promise.allSettled([step(flow, 'ship'), slow(flow)]);
        if (shipped.status === 'rejected') await refundAndThrow(flow)(shipped.reason);
      },
    ],
    [
      'for either of two failures',
      (flow) => {
        const sibling = slow(flow, 2);
        return Promise.all([step(flow, 'ship'), step(flow, 'pack')]).catch((error) =>
          sibling.then(() => refundAndThrow(flow)(error)),
        );
      },
    ],
    ['for a child', (flow) => flow.run('child', Task, 'ship').catch(refundAndThrow(flow))],
  ])('is skipped if a step has compensated %s', async (_name, run) => {
    const { id, drain } = await begin(['ship', 'pack'], run);
    expect(calls).toContain('refund');

    mend();
    const result = await t.admin().retry({ state: 'Failed' });
    await drain();

    expect({ calls, state: (await t.get(id))!.state }).toEqual({ calls: [], state: 'Failed' });
    expect(result).toMatchObject({
      changed: 0,
      reasons: expect.arrayContaining([expect.objectContaining({ ids: [id] })]),
    });
    expect(reasonsOf(result)).toContain('compensated');
  });

  test.each<[string, (flow: Flow) => unknown]>([
    [
      'beside it',
      async (flow) => {
        const sibling = slow(flow).then(() => step(flow, 'next'));
        const [shipped] = await Promise.allSettled([step(flow, 'ship'), sibling]);
        if (shipped.status === 'rejected') throw shipped.reason;
      },
    ],
    [
      'before the failure was awaited',
      async (flow) => {
        const shipped = step(flow, 'ship');
        await slow(flow);
        await flow.run('next', Task, 'next');
        await shipped;
      },
    ],
  ])('goes ahead if a sibling merely went on %s', async (_name, run) => {
    const { id, drain } = await begin(['ship'], run);
    expect(calls).toEqual(['ship', 'next']);

    mend();
    await t.admin().retry(id).then(drain);

    expect({ calls, state: (await t.get(id))!.state }).toEqual({ calls: ['ship'], state: 'Succeeded' });
  });

  test('finishes a compensation that failed, and does not go back to the step before it', async () => {
    const { id, drain } = await begin(['ship', 'refund'], saga);

    mend();
    await t.admin().retry(id).then(drain);

    expect({ calls, state: (await t.get(id))!.state }).toEqual({ calls: ['refund'], state: 'Failed' });
    expect(reasonsOf(await t.admin().retry(id))).toEqual(['compensated']);
  });

  test('finishes a compensation that failed, and does not go back to a sibling of the caught failure', async () => {
    const { id, drain } = await begin(['invoice', 'ship', 'refund'], async (flow) => {
      await step(flow, 'charge');
      try {
        await Promise.all([step(flow, 'invoice'), step(flow, 'ship')]);
      } catch (error) {
        await step(flow, 'refund');
        throw error;
      }
    });

    mend();
    await t.admin().retry(id);
    await drain();

    expect(calls).toEqual(['refund']);
  });

  test('gives its reason on the command line and in the dashboard', async () => {
    const { id } = await begin(['ship'], saga);
    const url = await dashboardKit(t).serve();
    const reason = expect.stringContaining('caught its failure');

    expect(await command(t.schema, 'retry', id)).toMatchObject({ code: 1, err: reason });
    expect(await command(t.schema, 'retry', '--all', '--yes')).toMatchObject({ code: 0, out: reason });
    expect((await call(url, 'POST', { api: 'retry', id })).body).toMatchObject({ reasons: [{ text: reason }] });
  });
});

describe('with the rows that release 0.2.0 has left', () => {
  /** That release marked every recent failure to begin afresh, and kept nothing else about it. */
  const markAsReleased = () =>
    t.dataSource.query(`UPDATE ${t.table('workflow_step')} SET redo = '1', result = NULL WHERE state = 'Failed'`);

  /** Its retry moved the message, and touched no record of a workflow. */
  async function retryAsReleased(id: string) {
    await t.dataSource.query(`INSERT INTO ${t.table('pending')} (id, available_at, priority, stream, type)
      SELECT id, finished_at, 0, stream, type FROM ${t.table('outcome')} WHERE id = '${id}'`);
    await t.dataSource.query(`DELETE FROM ${t.table('outcome')} WHERE id = '${id}'`);
  }

  test('a workflow that began a step after its failure is skipped', async () => {
    const { id } = await begin(['ship'], saga);
    await markAsReleased();

    expect(reasonsOf(await t.admin().retry(id))).toEqual(['maybeCompensated']);
  });

  test('such a workflow only fails again if that release has retried it', async () => {
    const { id, drain } = await begin(['ship'], saga);
    await markAsReleased();

    mend();
    await retryAsReleased(id).then(drain);

    expect({ calls, state: (await t.get(id))!.state }).toEqual({ calls: [], state: 'Failed' });
  });

  test('a compensation that failed is finished', async () => {
    const { id, drain } = await begin(['ship', 'refund'], saga);
    await markAsReleased();

    mend();
    await t.admin().retry(id).then(drain);

    expect(calls).toEqual(['refund']);
  });

  test('child workflows resume', async () => {
    const { id, drain } = await begin(['mail'], (flow) => flow.run('child', Inner, 1), [inner]);
    await markAsReleased();

    mend();
    await t.admin().retry(id).then(drain);

    expect({ calls, result: (await t.get(id))!.result }).toEqual({ calls: ['mail'], result: 'mail' });
  });

  test('a child workflow that is gone is not run anew', async () => {
    const { id, drain, children } = await begin(['mail'], (flow) => flow.run('child', Inner, 0), [inner]);
    await t.admin().delete(children).then(markAsReleased);

    mend();
    await t.admin().retry(id).then(drain);

    expect({ calls, again: reasonsOf(await t.admin().retry(id)) }).toEqual({ calls: [], again: ['childRemoved'] });
  });

  test.each(['has succeeded', 'has yet to run'])(
    'a child that it has retried, and that %s, is adopted',
    async (has) => {
      const run = (flow: Flow) => flow.run('child', Task, 'a');
      const { id, drain, children } = await begin(['a'], run);
      await markAsReleased();

      mend();
      await retryAsReleased(children[0]!);
      if (has === 'has succeeded') await drain();
      await t.admin().retry(id);
      await t.host({ consumers: { default: {} }, handlers: [workflow(Main, (_, flow) => run(flow))] }).drain();
      await drain();

      expect({ calls, result: (await t.get(id))!.result }).toEqual({ calls: ['a'], result: 'a' });
    },
  );

  test('a child that it has replaced is skipped', async () => {
    const { children } = await begin(['a'], (flow) => flow.run('child', Task, 'a'));
    await t.dataSource.query(
      `UPDATE ${t.table('workflow_child')} SET step_id = '00000000-0000-0000-0000-000000000000'`,
    );

    expect(reasonsOf(await t.admin().retry(children))).toEqual(['replaced']);
  });
});

import { setImmediate as turn } from 'node:timers/promises';
import { defineMessage, defineWorkflow, NonRetryableError, RetryAfterError, StepFailedError } from 'typeorm-outbox';
import { Workflow, workflow, type Flow, type IWorkflow } from 'typeorm-outbox';
import { z } from 'zod';
import { aborted, gate, until } from '../support/harness';
import { useLedger } from '../support/ledger';
import { intercept } from '../support/worker-seam';
import { Approved, Double, double, Go, Main, ONCE, useWorkflows } from './fixtures/workflow-kit';

const t = useWorkflows();
const ledger = useLedger(t);
const ONE_SLOT = { consumers: { default: { maxConcurrentHandlers: 1 } } };

afterEach(() => jest.restoreAllMocks());

test('a workflow goes through every kind of step, and runs each once', async () => {
  const calls: string[] = [];
  const { id, worker } = await t.begin(
    async (flow) => {
      const items = await flow.step('split', () => (calls.push('split'), [1, 2, 3]));
      const doubled = await flow.map('load', Double, items);
      const one = await flow.run('report', Double, 21);
      const answer = await flow.waitFor('approval', Approved, { timeout: '3d' });
      await flow.sleep('cool-off', 20);
      await flow.step('apply', () => void calls.push('apply'), { transactional: true });
      return { doubled, one, answer };
    },
    [double],
  );

  await t.waits(id, 'approval');
  expect(await t.jobs().signal(id, Approved, { by: 'finance' })).toBe(1);

  expect(await t.resultOf(id)).toEqual({ doubled: [2, 4, 6], one: 42, answer: { by: 'finance' } });
  expect([calls, worker.logs]).toEqual([['split', 'apply'], []]);
  const { steps, attempts } = (await t.get(id))!;
  expect([attempts, ...steps!.map(({ kind }) => kind)]).toEqual([1, 'step', 'map', 'run', 'waitFor', 'sleep', 'step']);
});

test('a class may be a workflow, whose parameters pass their schema once and whose steps get the context of a job', async () => {
  const Sized = defineWorkflow('sized', { schema: z.string().transform(Number), result: z.any() });
  @Workflow(Sized)
  class SizedWorkflow implements IWorkflow<number> {
    execute(size: number, flow: Flow) {
      return flow.step('look', ({ jobId, jobType, attempt, maxAttempts }) => [
        size,
        jobId,
        jobType,
        attempt,
        maxAttempts,
      ]);
    }
  }
  const worker = await t.worker([SizedWorkflow], { retry: { maxAttempts: 7 } });
  const id = await t.jobs().schedule(Sized, '5');

  expect(await worker.resultOf(Sized, id)).toEqual([5, id, 'sized', 1, 7]);
});

describe('a replay', () => {
  test('gets just what the first run got, whatever JSON makes of it', async () => {
    class Money {
      cents = 5;
      format() {}
    }
    const text = '\0 \ud800 😀 \' " \\';
    const given = [new Date(0), new Money(), { gone: undefined, b: 1, a: [-0] }, undefined, null, text];
    const runs: unknown[] = [];

    await t.outcomeOf(
      async (flow) => {
        runs.push(await Promise.all(given.map((value, n) => flow.step(`step ${n}`, () => value))));
        await flow.run('wait', Double, 1);
      },
      [double],
    );

    const kept = ['1970-01-01T00:00:00.000Z', { cents: 5 }, { b: 1, a: [-0] }, undefined, null, text];
    expect(runs.slice(0, 2)).toStrictEqual([kept, kept]);
  });

  test('answers parallel steps in the order in which they first ended', async () => {
    const [orders, goOn] = [[] as string[][], gate()];
    const result = await t.outcomeOf(
      async (flow) => {
        const order: string[] = [];
        const slow = flow.step('slow', () => goOn.opened).then(() => (order.push('slow'), 'slow'));
        const quick = (async () => {
          await flow.step('quick', () => {});
          await flow.progress({ text: 'quick is done' });
          await flow.step('quick again', () => {});
          order.push('quick');
          goOn.open();
          return 'quick';
        })();
        const winner = await Promise.race([slow, quick]);
        await Promise.all([slow, quick]);
        orders.push(order);
        await flow.run('wait', Double, 1);
        return winner;
      },
      [double],
    );

    expect([result, ...orders.slice(0, 2).map(String)]).toEqual(['quick', 'quick,slow', 'quick,slow']);
  });

  test('after a deploy finds steps by name, though some were added, dropped and reordered', async () => {
    const calls: string[] = [];
    const step = (flow: Flow, name: string, value: number) => flow.step(name, () => (calls.push(name), value));
    const { id, worker } = await t.begin(async (flow) => {
      for (const name of ['a', 'dropped', 'b']) await step(flow, name, 1);
      await flow.waitFor('go', Go);
    });
    await t.waits(id, 'go');
    await worker.stop();

    await t.deploy(async (flow) => {
      const values = [await step(flow, 'b', 2), await step(flow, 'added', 2), await step(flow, 'a', 2)];
      return flow.waitFor('go', Go).then(() => values);
    });
    await t.jobs().signal(id, Go);

    expect([await t.resultOf(id), calls]).toEqual([
      [1, 2, 1],
      ['a', 'dropped', 'b', 'added'],
    ]);
  });

  test('does not take the progress back to the start', async () => {
    const written: unknown[] = [];
    intercept('runWrite', (proceed, { writes = [] }) => {
      written.push(...writes.flatMap(({ rows }) => rows[0]!.progress ?? []));
      return proceed();
    });
    const { id } = await t.begin(async (flow) => {
      await flow.progress({ done: 0, total: 2 });
      await flow.step('first', () => {});
      await flow.progress({ done: 1 });
      await flow.waitFor('go', Go);
      await flow.progress({ done: 2 });
    });
    expect((await t.waits(id, 'go')).progress).toEqual({ done: 1, total: 2 });
    written.length = 0;

    await t.jobs().signal(id, Go);

    expect((await t.reaches(id, 'Succeeded')).progress).toEqual({ done: 2, total: 2 });
    expect(written).not.toContain('{"done":0,"total":2}');
  });

  test("leaves a step's own progress in place", async () => {
    const { id } = await t.begin(async (flow) => {
      await flow.progress({ text: 'Starting', total: 1 });
      await flow.step('load', ({ progress }) => progress({ text: 'Loaded' }));
    });
    expect((await t.reaches(id, 'Succeeded')).progress).toEqual({ text: 'Loaded', total: 1 });
  });
});

describe('a step', () => {
  test('whose attempts are spent throws into the workflow, and a replay throws the same', async () => {
    const [fail, caught] = [jest.fn(() => Promise.reject(new RangeError('no'))), [] as unknown[]];
    const onError = jest.fn();

    await t.outcomeOf(
      async (flow) => {
        await flow.step('charge', fail, { retry: { maxAttempts: 2 } }).catch((error) => caught.push(error));
        await flow.run('compensate', Double, 1);
      },
      [double],
      { onError },
    );

    expect(fail).toHaveBeenCalledTimes(2);
    for (const error of [caught[0], caught[1]]) {
      expect(error).toBeInstanceOf(StepFailedError);
      expect(error).toMatchObject({ step: 'charge', error: { name: 'RangeError', message: 'no' } });
    }
    expect(onError.mock.calls.map(([, failed]) => failed)).toMatchObject([
      { step: 'charge', attempt: 1, willRetry: true },
      { step: 'charge', attempt: 2, willRetry: false },
    ]);
  });

  test.each([
    ["has the worker's attempts", new Error('no'), 4],
    ['obeys a NonRetryableError', new NonRetryableError('no'), 1],
  ])('%s, and its failure fails the workflow once', async (_, error, attempts) => {
    const fail = jest.fn(() => Promise.reject(error));
    const { id } = await t.begin((flow) => flow.step('charge', fail), [], { retry: { maxAttempts: 4, baseDelay: 0 } });

    expect(await t.reaches(id, 'Failed')).toMatchObject({
      attempts: 1,
      error: { name: 'StepFailedError', message: "The step 'charge' failed: no" },
      steps: [{ state: 'Failed', attempts }],
    });
    expect(fail).toHaveBeenCalledTimes(attempts);
  });

  test('that runs past its timeout is told to stop and tried again, and a snooze spends no attempt', async () => {
    let calls = 0;
    const attempts = await t.outcomeOf((flow) =>
      flow.step(
        'call',
        ({ signal, snooze, attempt }) => (++calls === 1 ? aborted(signal) : calls === 2 ? snooze(5) : attempt),
        { timeout: 100 },
      ),
    );
    expect([calls, attempts]).toEqual([3, 2]);
  });

  test('that is transactional commits its writes and messages with its record, and none of a failed attempt', async () => {
    const Told = defineMessage<number>('told');
    const { id } = await t.begin(async (flow) => {
      await flow.step(
        'apply',
        async ({ manager, queue, attempt }) => {
          await ledger.add(manager, attempt * 10);
          await queue.enqueue(Told, attempt);
          if (attempt === 1) throw new Error('no');
        },
        { transactional: true },
      );
      await flow.waitFor('go', Go);
    });
    await t.waits(id, 'go');
    await t.jobs().signal(id, Go);
    await t.resultOf(id);

    expect([await ledger.balance(), await t.count('body', `type = 'told'`)]).toEqual([20, 1]);
  });

  test('that is transactional takes its turn for a connection, so many at once cannot starve a small pool', async () => {
    const dataSource = await t.connect({ poolSize: 2 });
    const add = (flow: Flow, n: number) =>
      flow.step(`add ${n}`, ({ manager }) => ledger.add(manager, n).then(() => dataSource.query('SELECT 1 AS one')), {
        transactional: true,
      });

    await t.outcomeOf((flow) => Promise.all([1, 2, 3, 4, 5].map((n) => add(flow, n))), [], { dataSource });

    expect(await ledger.balance()).toBe(15);
  });
});

describe('a wait', () => {
  const backOff = () => Promise.reject(new RetryAfterError('busy', '1h'));

  test.each<[string, (flow: Flow) => Promise<unknown>]>([
    ['sleep', (flow) => flow.sleep('wait', '1 hour')],
    ['waitFor', (flow) => flow.waitFor('wait', Go)],
    ['run', (flow) => flow.run('wait', Double, 1, { delay: '1h' })],
    ['step', (flow) => flow.step('wait', backOff)],
  ])('in %s holds no slot, spends no attempt, is not run again and runs no finally', async (kind, wait) => {
    const [ran, left] = [jest.fn(), jest.fn()];
    const { id, worker } = await t.begin((flow) => (ran(), wait(flow).catch(left).finally(left)), [double], ONE_SLOT);
    await t.waits(id, 'wait');

    expect(await worker.resultOf(Double, await t.jobs().schedule(Double, 2))).toBe(4);
    await worker.drain();

    expect(await t.get(id)).toMatchObject({ state: 'New', attempts: 0, errors: [], waitingFor: [{ kind }] });
    expect([ran.mock.calls.length, left.mock.calls.length]).toEqual([1, 0]);
    expect((await worker.admin.overview()).totals).toMatchObject({ due: 0, lag: 0 });
  });

  test('begins only when the steps beside it have ended, and the steps that follow them', async () => {
    const { id } = await t.begin(async (flow) => {
      const approval = flow.waitFor('approval', Go);
      await flow.step('prepare', () => turn());
      await flow.progress({ text: 'Asking' });
      await flow.step('ask', () => {});
      await flow.sleep('remind', '1h');
      await approval;
    });

    const { steps, progress } = await until(async () => ((await t.get(id))!.waitingFor ? t.get(id) : undefined));

    expect([progress, ...steps!.map(({ name }) => name)]).toEqual([
      { text: 'Asking' },
      'approval',
      'prepare',
      'ask',
      'remind',
    ]);
  });

  test('that cuts off a promise which is no step is warned of', async () => {
    const goOn = gate();
    const { id, worker } = await t.begin((flow) =>
      Promise.all([flow.waitFor('go', Go), goOn.opened.then(() => flow.step('ask', () => {}))]),
    );
    await t.waits(id, 'go');

    goOn.open();
    await turn();

    expect(worker.logs).toEqual([expect.stringMatching(/asked for a step after it had gone to wait.*Await only/)]);
  });

  test('for a time lasts that long by the database, and the earlier of two ends first', async () => {
    const { id } = await t.begin((flow) =>
      Promise.race([flow.sleep('long', '1h').then(() => 'long'), flow.sleep('short', 150).then(() => 'short')]),
    );

    expect(await t.resultOf(id)).toBe('short');
    const { startedAt, finishedAt } = (await t.get(id))!.steps![1]!;
    expect(+finishedAt! - +startedAt).toBeGreaterThanOrEqual(150);
  });

  test("is outside the workflow's timeout, which stops a run and tells its step why", async () => {
    const Timed = defineWorkflow('timed', { timeout: '1s', ...ONCE });
    const reason = gate<Error>();
    await t.worker([
      workflow(Timed, async (_, flow) => {
        await flow.sleep('longer', 1100);
        await flow.step('hang', ({ signal }) => aborted(signal).then(() => reason.open(signal.reason)));
      }),
    ]);

    const failed = await t.reaches(await t.jobs().schedule(Timed), 'Failed');

    expect(failed).toMatchObject({ error: { name: 'TimeoutError' }, steps: [{ name: 'longer', state: 'Succeeded' }] });
    expect(await reason.opened).toMatchObject({ name: 'TimeoutError', message: expect.stringContaining('1000 ms') });
  });
});

describe('a signal', () => {
  test('that comes early is kept, and each is received once, in order', async () => {
    const id = await t.dataSource.transaction(async (tx) => {
      const jobs = t.host().jobs(tx);
      const scheduled = await jobs.schedule(Main);
      for (const by of ['a', 'b', 'c']) await jobs.signal(scheduled, Approved, { by });
      return scheduled;
    });
    await t.deploy(async (flow) => {
      const next = (name: string) => flow.waitFor(name, Approved).then(({ by }) => by);
      return [...(await Promise.all([next('1'), next('2')])), await next('3'), await next('4')];
    });
    await t.waits(id, '4');

    await t.jobs().signal(id, Approved, { by: 'd' });

    expect(await t.resultOf(id)).toEqual(['a', 'b', 'c', 'd']);
  });

  test('commits and rolls back with its sender, and one of another name wakes nothing', async () => {
    const ran = jest.fn();
    const { id, worker } = await t.begin((flow) => (ran(), flow.waitFor('approval', Approved)));
    await t.waits(id, 'approval');
    const runner = t.dataSource.createQueryRunner();
    t.onCleanup(() => runner.release());

    await t.jobs().signal(id, Go);
    await runner.startTransaction();
    await worker.jobs(runner).signal(id, Approved, { by: 'rolled back' });
    await worker.drain();
    await runner.rollbackTransaction();
    await runner.manager.transaction((tx) => worker.jobs(tx).signal(id, Approved, { by: 'committed' }));

    expect([await t.resultOf(id), ran.mock.calls.length]).toEqual([{ by: 'committed' }, 2]);
  });

  test('by entity reaches each unfinished workflow of that type, and says how many', async () => {
    const jobs = t.jobs();
    const ids = await jobs.scheduleMany(Main, [{ entityId: 7 }, { entityId: 7 }, { entityId: 7 }, { entityId: 8 }]);
    await jobs.schedule(defineWorkflow('other'), undefined, { entityId: 7 });
    await jobs.cancel(ids[2]!);
    await t.deploy((flow) => flow.waitFor('go', Go));

    expect(await jobs.signal({ workflow: Main, entityId: 7 }, Go)).toBe(2);

    await Promise.all([t.resultOf(ids[0]!), t.resultOf(ids[1]!), t.waits(ids[3]!, 'go')]);
    const missed = [ids[0]!, 'no id', { workflow: Main, entityId: 7 }].map((target) => jobs.signal(target, Go));
    expect(await Promise.all(missed)).toEqual([0, 0, 0]);
  });

  test('counts if it was sent before the timeout, however late a worker looks, and else is kept for the next wait', async () => {
    const Timed = defineWorkflow<number>('timed', { result: z.any() });
    const run = workflow(Timed, async (timeout, flow) => [
      (await flow.waitFor('first', Approved, { timeout })) ?? null,
      (await flow.waitFor('second', Approved, { timeout: 0 })) ?? null,
    ]);
    const host = t.host({ handlers: [run], consumers: { default: {} } });
    const ids = await t.jobs().scheduleMany(Timed, [{ params: 3_600_000 }, { params: 3_600_000 }]);
    await host.drain();
    for (const id of ids) await t.jobs().signal(id, Approved, { by: 'finance' });
    const sql = (text: string) => t.dataSource.query(text);
    await sql(`UPDATE ${t.table('workflow_step')} SET due_at = '2002-01-01'`);
    await sql(`UPDATE ${t.table('workflow_signal')} SET sent_at = '2001-01-01' WHERE workflow_id = '${ids[0]}'`);

    await host.start();

    expect(await Promise.all(ids.map((id) => host.resultOf(Timed, id)))).toEqual([
      [{ by: 'finance' }, null],
      [null, { by: 'finance' }],
    ]);
  });
});

test('at a shutdown a workflow ends its step, and moves to another worker before the next', async () => {
  const [began, goOn] = [gate(), gate()];
  const runOn = (name: string) => async (flow: Flow) => [
    await flow.step('first', () => (began.open(), goOn.opened.then(() => name))),
    await flow.step('second', () => name),
  ];
  const { id, worker } = await t.begin(runOn('old'), [], { shutdownTimeout: '30s' });
  await began.opened;

  const stopped = worker.stop();
  await turn();
  goOn.open();
  await stopped;
  await t.deploy(runOn('new'));

  expect([await t.resultOf(id), (await t.get(id))!.attempts]).toEqual([['old', 'new'], 1]);
});

import { setTimeout as sleep } from 'node:timers/promises';
import { defineJob, defineWorkflow, job, workflow, type Flow } from 'typeorm-outbox';
import { z } from 'zod';
import { outboxes } from '../../lib/messaging/messaging';
import { Random } from '../chaos/random';
import { gate, until } from '../support/harness';
import { useLedger } from '../support/ledger';
import { interceptWrites, onWorkerStart } from '../support/worker-seam';
import { Approved, Double, double, Go, Main, useWorkflows } from './fixtures/workflow-kit';

const t = useWorkflows();
const ledger = useLedger(t);
const Racer = defineWorkflow('racer', { schema: z.number(), result: z.any() });
const Child = defineJob('child', { schema: z.number(), result: z.number() });
const RACERS = 24;

describe.each(['a', 'b'])('with the seed %s, a workflow on its way to wait', (seed) => {
  /**
   * Runs workflows on two workers whose writes are held up at random. Each meets its rival a random time after it has
   * set out to wait. Resolves with their ids once all the rivals are done.
   */
  async function race(wait: (flow: Flow, millis: number) => unknown, rival: (id: string) => unknown = () => {}) {
    const random = new Random(seed);
    const dawdle = (most: number) => (random.chance(0.5) ? sleep(random.between(0, most)) : undefined);
    const setOut = Array.from({ length: RACERS }, () => ({ ...gate(), millis: random.between(0, 80) }));
    const handlers = [
      job(Child, async (n) => (await dawdle(40), n)),
      workflow(Racer, (n, flow) => (setOut[n]!.open(), wait(flow, setOut[n]!.millis))),
    ];
    const hosts = [1, 2].map(() =>
      t.host({ handlers, lease: '10s', consumers: { default: { maxConcurrentHandlers: 4 } } }),
    );
    for (const host of hosts) {
      interceptWrites(host, async (write) => (await dawdle(15), write().finally(() => dawdle(15))));
      await host.start();
    }
    const ids = await t.jobs().scheduleMany(
      Racer,
      setOut.map((_, params) => ({ params })),
    );
    await Promise.all(
      ids.map(async (id, n) => {
        const delay = random.between(0, 120);
        await setOut[n]!.opened;
        await sleep(delay);
        await rival(id);
      }),
    );
    await until(async () => (await t.count('pending')) === 0, 'no message to be left waiting');
    expect(hosts.flatMap(({ events }) => events.filter(({ type }) => type === 'error'))).toEqual([]);
    return ids;
  }

  const approve = (id: string) => t.jobs().signal(id, Approved, { by: id });
  const resultsOf = (ids: string[]) => Promise.all(ids.map(async (id) => (await t.get(id))!.result));

  test('gets a signal', async () => {
    const ids = await race((flow) => flow.waitFor('approval', Approved), approve);
    expect(await resultsOf(ids)).toEqual(ids.map((by) => ({ by })));
  });

  test('gets a signal that races its timeout once, in that wait or the next', async () => {
    const ids = await race(async (flow, timeout) => {
      const first = await flow.waitFor('first', Approved, { timeout });
      const second = first
        ? await flow.waitFor('second', Approved, { timeout: 0 })
        : await flow.waitFor('late', Approved);
      return [first, second].filter(Boolean);
    }, approve);

    expect(await resultsOf(ids)).toEqual(ids.map((by) => [{ by }]));
  });

  test('is cancelled, and so is each child that it has written', async () => {
    await race(
      (flow) => Promise.all([flow.map('all', Child, [1, 2], { delay: '1h' }), flow.waitFor('go', Go)]),
      (id) => t.jobs().cancel(id),
    );

    expect(await t.count('outcome', `state = 'Cancelled'`)).toBe(await t.count('body'));
  });

  test('hears of its last child, and goes on once', async () => {
    const ids = await race(async (flow, millis) => {
      const [results] = await Promise.all([
        flow.map('all', Child, [1, 2, 3]),
        flow.step('linger', () => sleep(millis)),
      ]);
      await flow.step('join', ({ manager }) => ledger.add(manager, 1), { transactional: true });
      return results;
    });

    expect(await resultsOf(ids)).toEqual(ids.map(() => [1, 2, 3]));
    expect([await ledger.balance(), await t.count('body')]).toEqual([RACERS, 4 * RACERS]);
  });
});

test('a signal and the end of a child wake a workflow with no poll', async () => {
  const run = async (flow: Flow) => [await flow.run('child', Double, 1), await flow.waitFor('approval', Approved)];
  const { id, worker } = await t.begin(run, [double], { pollInterval: '1h' });
  await t.waits(id, 'approval');

  await worker.jobs('autocommit').signal(id, Approved, { by: 'finance' });

  expect(await t.resultOf(id)).toEqual([2, { by: 'finance' }]);
});

test('a signal that nothing announces is found by a later poll', async () => {
  const { id } = await t.begin((flow) => flow.waitFor('approval', Approved));
  await t.waits(id, 'approval');
  const silent = t.host({ dataSource: await t.connect(), notifications: false });
  jest.spyOn(outboxes.get(silent)!.announcer, 'announce').mockImplementation();

  await silent.jobs('autocommit').signal(id, Approved, { by: 'finance' });

  expect(await t.resultOf(id)).toEqual({ by: 'finance' });
});

test('workflows that wait for a time or a signal give an idle worker nothing to read, write or run', async () => {
  const ran = jest.fn();
  const run = workflow(Main, (_, flow) => (ran(), Promise.all([flow.sleep('sleep', '1h'), flow.waitFor('go', Go)])));
  const host = t.host({ handlers: [run], consumers: { default: {} }, pollInterval: 10 });
  const ids = await t.jobs().scheduleMany(Main, Array(20).fill({}));
  await t.jobs().signal(ids[0]!, Approved, { by: 'nobody who is awaited' });
  await host.drain();
  const seen = { claim: 0, transaction: 0, rows: 0 };
  interceptWrites(host, (write, kind) => (seen[kind]++, write()));
  onWorkerStart(({ workerStore }) => {
    const connection = workerStore.connections.in('autocommit');
    const select = connection.select.bind(connection);
    connection.select = async <Row>(build: Parameters<typeof select>[0]) => {
      const rows = await select<Row>(build);
      seen.rows += rows.filter((row) => 'workflowId' in (row as object)).length;
      return rows;
    };
  }, host);

  await host.start();
  // The sweep of retention, at the start, has transactions of its own.
  await until(async () => {
    seen.claim = seen.transaction = 0;
    await until(() => seen.claim >= 20);
    return seen.transaction === 0;
  }, 'twenty polls with no transaction');

  expect({ rowsRead: seen.rows, runs: ran.mock.calls.length }).toEqual({ rowsRead: 0, runs: 20 });
});

import { defineJob, defineMessage, defineWorkflow, job, workflow, type JobContext } from 'typeorm-outbox';
import { z } from 'zod';
import type { ClaimResult } from '../../lib/storage/records';
import { gate, uniqueName, until } from '../support/harness';
import { useLedger } from '../support/ledger';
import { onBabelfish } from '../support/sql-server';
import { intercept, interceptWrites, type AroundWrite } from '../support/worker-seam';
import { Approved, Main, ONCE, useWorkflows } from './fixtures/workflow-kit';

const t = useWorkflows();
const ledger = useLedger(t);
const Load = defineJob('load', { schema: z.number(), result: z.number(), retry: { maxAttempts: 2 } });
const Told = defineMessage<null>('told');
const transactional = true;
/** A new worker takes Babelfish seconds, so there it is lost at only some of the points. */
const STRIDE = onBabelfish ? 7 : 1;

/** Each effect adds a digit of its own to the ledger, so the balance shows one that is doubled or missing. */
const handlers = [
  job(Load, (amount, { manager }) => ledger.add(manager, amount).then(() => amount), { transactional }),
  workflow(Main, async (_, flow) => {
    const amounts = await flow.step('split', () => [1, 10]);
    const loaded = await flow.map('load', Load, amounts);
    const report = await flow.run('report', Load, 100);
    const { by } = await flow.waitFor('approval', Approved);
    const again = await flow.waitFor('no second approval', Approved, { timeout: 0 });
    await flow.sleep('cool off', 1);
    const refused = await flow.step('refused', () => Promise.reject(new Error('no')), ONCE).catch(({ step }) => step);
    const apply = async ({ manager, queue, attempt }: JobContext) => {
      await ledger.add(manager, 1000);
      await queue.enqueue(Told, null);
      if (attempt === 1) throw new Error('not yet');
      return attempt;
    };
    return [loaded, report, by, again ?? null, refused, await flow.step('apply', apply, { transactional })];
  }),
];

/** Stops a worker dead at one of the points before and after its writes. Nothing more is written or heard until `thaw`. */
function freezeAt(point: number) {
  const [frozen, thawed, underWay] = [gate<true>(), gate(), new Set<Promise<unknown>>()];
  let passed = 0;
  const pass = async (counts: boolean) => {
    if (counts && ++passed === point) void Promise.allSettled(underWay).then(() => frozen.open(true));
    if (passed >= point) await thawed.opened;
  };
  const around: AroundWrite = async (write, kind) => {
    if (kind !== 'claim') await pass(true);
    // Nothing is awaited between this test and the write, so no write begins unseen.
    if (passed >= point) await thawed.opened;
    const written = write();
    underWay.add(written);
    const answer = await written.finally(() => underWay.delete(written));
    await pass(kind !== 'claim' || (answer as ClaimResult).messages.length > 0);
    return answer;
  };
  return { around, frozen: frozen.opened, thaw: thawed.open };
}

test('a worker that is lost before or after any of its writes, and then comes back, changes no result and no effect', async () => {
  const dataSource = await t.connect();
  let point = 0;
  for (let wasLost = true; wasLost;) {
    const freezer = freezeAt((point += STRIDE));
    t.onCleanup(freezer.thaw);
    // With the same instance id, the second takes over at once.
    const options = { handlers, consumers: { default: {} }, instanceId: uniqueName(), lease: '1h' };
    const [doomed, heir] = [t.host({ ...options, dataSource }), t.host(options)];
    interceptWrites(doomed, freezer.around);
    intercept('commit', (commit) => freezer.around(commit, 'transaction'), doomed);
    await doomed.start();
    const id = await doomed.jobs('autocommit').schedule(Main);
    const ended = t.waits(id, 'approval').then(async () => {
      await t.jobs().signal(id, Approved, { by: 'finance' });
      return t.resultOf(id);
    });

    wasLost = await Promise.race([freezer.frozen, ended.then(() => false)]);
    if (wasLost) await heir.start();
    const result = await ended;
    freezer.thaw();
    await Promise.all([doomed.stop(), heir.stop()]);

    expect({ point, result, balance: await ledger.balance(), messages: await t.count('body') }).toEqual({
      point,
      result: [[1, 10], 100, 'finance', null, 'refused', 2],
      balance: (1111 * point) / STRIDE,
      messages: (5 * point) / STRIDE,
    });
    expect((await t.get(id))!.result).toEqual(result);
  }
  // The records of its steps, its waits, its children and its end are more than 20 writes.
  expect(point).toBeGreaterThan(2 * 20);
}, 600_000);

describe('of the crashes of a workflow', () => {
  const Long = defineWorkflow('long');

  /** Starts a worker that takes over from the last, and hangs in the step of this number. */
  async function hangIn(number: number) {
    const hung = gate();
    const run = workflow(Long, async (_, flow) => {
      for (let n = 0; n < 4; n++) await flow.step(`${n}`, () => n === number && (hung.open(), new Promise(() => {})));
    });
    const consumers = { default: { maxConcurrentHandlers: 1 } };
    await t.worker([run], { instanceId: 'pod', lease: '1h', consumers, retry: { maxAttempts: 2 }, shutdownTimeout: 0 });
    return hung;
  }

  test('those with a new step between them use up no attempts', async () => {
    const id = await t.jobs().schedule(Long);

    for (const number of [0, 1, 2, 3]) await (await hangIn(number)).opened;
    await hangIn(-1);

    expect(await t.admin().waitFor(id)).toBe('Succeeded');
  });

  test("those in one step use up the worker's attempts", async () => {
    const id = await t.jobs().schedule(Long);

    for (const number of [1, 1, 1]) await (await hangIn(number)).opened;
    await hangIn(1);

    expect(await t.reaches(id, 'Failed')).toMatchObject({ attempts: 2, error: { name: 'WorkerLostError' } });
  });
});

test.each([0, 1, 2, 3])(
  'a write whose answer is lost is not doubled when it is sent again (write %i)',
  async (lost) => {
    const run = workflow(Main, async (_, flow) => flow.map('load', Load, await flow.step('split', () => [1, 10])));
    const host = t.host({ handlers: [handlers[0]!, run], consumers: { default: {} } });
    let count = 0;
    interceptWrites(host, async (write, kind) => {
      const isLost = kind === 'transaction' && count++ === lost;
      const answer = await write();
      if (isLost) throw Object.assign(new Error('read ECONNRESET'), { code: 'ECONNRESET' });
      return answer;
    });
    await host.start();

    expect(await t.resultOf(await t.jobs().schedule(Main))).toEqual([1, 10]);

    await until(() => count > lost);
    expect([await ledger.balance(), await t.count('body')]).toEqual([11, 3]);
  },
);

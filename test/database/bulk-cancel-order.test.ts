import { handler, workflow, defineEvent, defineJob, defineWorkflow, job, type ActionOptions } from 'typeorm-outbox';
import { command } from '../support/cli';
import { call, dashboardKit } from '../support/dashboard';
import { until, useHarness } from '../support/harness';
import { adminKit, Step, Task } from './fixtures/admin-kit';

const t = useHarness();
const { admin, web, enqueue, drain } = adminKit(t);
const LINE = { orderingKey: 'k', userId: 'ann' };

const enqueueMany = (count: number) =>
  web()
    .queue('autocommit')
    .enqueueMany(Task, Array(count).fill({ payload: '', ...LINE }));

/** Runs whatever may run, and resolves with how many messages did. */
async function runs(): Promise<number> {
  let count = 0;
  await drain(() => void count++);
  return count;
}

/** A worker that counts its runs. */
async function countingWorker() {
  const run = jest.fn();
  const worker = await t.worker([handler(Task, run), handler(Step, run)], { pollInterval: 10 });
  return () => worker.drain().then(() => run.mock.calls.length);
}

/** Each makes a line that stands still, and resolves with its ids, oldest first. */
const LINES: Record<string, (waiting: number) => Promise<string[]>> = {
  async 'behind a delayed message that no worker has seen'(waiting) {
    return [await enqueue('', { ...LINE, delay: '1h' }), ...(await enqueueMany(waiting))];
  },
  async 'behind a delayed head'(waiting) {
    const head = await enqueue('', { ...LINE, delay: '1h' });
    await drain();
    return [head, ...(await enqueueMany(waiting))];
  },
  async 'behind a Failed head'(waiting) {
    const head = await enqueue('no', LINE, Step);
    await drain();
    return [head, ...(await enqueueMany(waiting))];
  },
  async 'whose oldest messages were retried, and so stand last'(waiting) {
    const retried = await enqueueMany(waiting);
    await admin().cancel(retried);
    const head = await enqueue('', { ...LINE, delay: '1h' });
    const between = await enqueueMany(1);
    await admin().retry(retried);
    return [...retried, head, ...between];
  },
  async 'whose delayed message is neither the oldest nor the newest'(waiting) {
    const retried = await enqueueMany(1);
    await admin().cancel(retried);
    const head = await enqueue('', { ...LINE, delay: '1h' });
    const behind = await enqueueMany(waiting);
    await admin().retry(retried);
    return [...retried, head, ...behind];
  },
};

const ALL = { orderingKey: 'k', state: ['New', 'Failed'] } as const;

describe.each(Object.entries(LINES))('of a line %s, none runs', (_name, makeLine) => {
  test.each([
    ['cancel', 'filter'],
    ['cancel', 'list of ids'],
    ['delete', 'filter'],
  ] as const)('if a %s by a %s is stopped after each message', async (action, by) => {
    let ids = await makeLine(2);
    while (ids.length > 0) {
      const stop = new AbortController();
      const options: ActionOptions = { batchSize: 1, signal: stop.signal, onProgress: () => stop.abort() };
      const stopped = admin()[action](by === 'filter' ? ALL : ids, options);
      await stopped.catch(() => undefined);
      expect(await runs()).toBe(0);
      const left = (await admin().list({ ...ALL, order: 'oldest' })).messages.map(({ id }) => id);
      expect(left).toHaveLength(ids.length - 1);
      ids = left;
    }
  });

  test('if the ids of a plan are cancelled one request at a time', async () => {
    const ids = await makeLine(2);
    const { target } = await admin().plan('cancel', ALL);

    for (const id of target.ids!) {
      await admin().cancel({ ...target, ids: [id] });
      expect(await runs()).toBe(0);
    }

    expect(await admin().count({ state: 'Cancelled' })).toBe(ids.length);
  });

  test('if each call makes one batch, and the next goes on from its cursor', async () => {
    const ids = await makeLine(2);
    let [cursor, changed] = [undefined as string | undefined, 0];

    do {
      const result = await admin().cancel(ALL, { batchSize: 1, maxBatches: 1, cursor });
      expect({ runs: await runs(), isOneBatch: result.matched <= 1 }).toEqual({ runs: 0, isOneBatch: true });
      [cursor, changed] = [result.nextCursor, changed + result.changed];
    } while (cursor);

    expect(changed).toBe(ids.length);
  });
});

describe('of a line that is longer than a batch, none runs beside a worker', () => {
  const makeLine = LINES['behind a delayed head']!;

  test('when the command line cancels it', async () => {
    await makeLine(2100);
    const ran = await countingWorker();
    const { out } = await command(t.schema, 'cancel', '--type', 'task', '--yes');
    expect({ out, runs: await ran() }).toEqual({ out: 'Cancelled 2,101 messages.\n', runs: 0 });
  });

  test('when it is erased', async () => {
    await LINES['behind a Failed head']!(2100);
    const ran = await countingWorker();
    const result = await admin().erase({ userId: 'ann' });
    expect({ ...result, runs: await ran() }).toEqual({ erased: 2101, remaining: 0, runs: 0 });
  });

  test('when a caller cancels all of it', async () => {
    await makeLine(1010);
    const ran = await countingWorker();
    const { cancelled } = await web().queue('autocommit').cancelAll({ orderingKey: 'k' });
    expect({ cancelled, runs: await ran() }).toEqual({ cancelled: 1011, runs: 0 });
  });
});

test('none runs between the steps in which the dashboard cancels a long line', async () => {
  await LINES['behind a delayed head']!(1010);
  const url = await dashboardKit(t).serve();
  const { filter } = (await call(url, 'GET', { api: 'plan', action: 'cancel', orderingKey: 'k' })).body;

  let cursor: string | undefined;
  do {
    const { body } = await call(url, 'POST', { api: 'cancel', ...filter, step: 'true', ...(cursor && { cursor }) });
    expect(await runs()).toBe(0);
    cursor = body.nextCursor;
  } while (cursor);

  expect(await admin().count({ state: 'Cancelled' })).toBe(1011);
});

test('none runs when the children of cancelled workflows share an ordering key', async () => {
  const [Parent, Child] = [defineWorkflow<number>('parent'), defineJob<number>('child')];
  const run = jest.fn();
  const parent = workflow(Parent, (n, flow) =>
    flow.map('all', Child, Array(n === 0 ? 1 : 300).fill(n), { orderingKey: 'k', delay: n === 0 ? '1h' : 0 }),
  );
  const worker = await t.worker([parent, job(Child, run)], { pollInterval: 10 });
  for (const n of [0, 1, 2]) {
    const id = await worker.jobs('autocommit').schedule(Parent, n);
    await until(async () => (await t.get(id))!.waitingFor);
  }

  await admin().cancel({ type: 'parent' });

  await until(async () => (await admin().count({ state: ['New', 'InProgress'] })) === 0);
  expect(run).not.toHaveBeenCalled();
});

test('no delivery runs when a list of ids calls off events that share an ordering key', async () => {
  const Paid = defineEvent<number>('paid');
  const run = jest.fn();
  const worker = await t.worker([handler(Paid.subscription('mail'), run)], { pollInterval: 10 });
  const ids: string[] = [];
  for (let n = 0; n < 30; n++)
    ids.push(await worker.queue('autocommit').publish(Paid, n, { orderingKey: 'k', delay: n === 0 ? '1h' : 0 }));

  await worker.admin.cancel(ids);

  await worker.drain();
  expect(run).not.toHaveBeenCalled();
});

test('a cursor that no action gave is refused, and so are batches of a list of ids', async () => {
  const id = await enqueue();
  await expect(admin().cancel({ all: true }, { cursor: '1 OR 1 = 1' })).rejects.toThrow('nextCursor');
  await expect(admin().cancel([id], { maxBatches: 1 })).rejects.toThrow('only with a filter');
});

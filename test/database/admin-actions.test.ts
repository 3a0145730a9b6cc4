import { handler } from 'typeorm-outbox';
import { until, useHarness } from '../support/harness';
import { testLocking } from '../support/sql-server';
import { adminKit, Mail, Step, Task, UNKNOWN_ID } from './fixtures/admin-kit';

const harness = useHarness();
const { admin, web, enqueue, drain, running } = adminKit(harness);
const states = (...ids: string[]) => Promise.all(ids.map(async (id) => (await harness.get(id))?.state));
const enqueueMany = (count: number, options = {}) =>
  web()
    .queue('autocommit')
    .enqueueMany(Task, Array(count).fill({ payload: 'no', ...options }));

async function runOrder() {
  const ran: string[] = [];
  await drain(({ id }) => void ran.push(id));
  return ran;
}

describe('retry', () => {
  test('gives a new budget, keeps the old errors, and forgets a stale cancel request', async () => {
    const id = await enqueue('no', { priority: 7 });
    await drain();
    await harness.dataSource.query(`INSERT INTO ${harness.table('cancel_request')} (message_id) VALUES ('${id}')`);
    expect(await admin().retry(id)).toEqual({ matched: 1, changed: 1, requested: 0, skipped: 0 });
    expect(await harness.get(id)).toMatchObject({ state: 'New', attempts: 0, errors: [{ message: 'no' }] });
    expect(await harness.count('cancel_request')).toBe(0);
    expect(await harness.count('pending', 'priority = 7')).toBe(1);
    await runOrder();
    expect(await harness.get(id)).toMatchObject({ state: 'Succeeded', attempts: 1, error: undefined });
  });

  test('skips what succeeded, waits or is unknown; a filter takes Cancelled only if it says so', async () => {
    const [done, failed] = [await enqueue(), await enqueue('no')];
    await drain();
    const [waiting, cancelled] = [await enqueue(), await enqueue()];
    await admin().cancel(cancelled);
    expect(await admin().retry([done, waiting, UNKNOWN_ID])).toMatchObject({ changed: 0, skipped: 3 });
    await admin().retry({ type: 'task' });
    expect(await states(done, failed, cancelled)).toEqual(['Succeeded', 'New', 'Cancelled']);
    expect(await admin().retry({ state: 'Cancelled' })).toMatchObject({ changed: 1 });
  });

  test('a retried message waits beside a newer twin of its key', async () => {
    const old = await enqueue('no', { key: 'k' });
    await drain();
    const twin = await enqueue('', { key: 'k' });
    await admin().retry(old);
    expect((await runOrder()).sort()).toEqual([old, twin]);
  });

  test('two operators at once retry each message once', async () => {
    await enqueueMany(20);
    await admin().cancel({ all: true });
    const results = await Promise.all([1, 2].map(() => admin().retry({ state: 'Cancelled' }, { batchSize: 5 })));
    expect({ retried: results[0]!.changed + results[1]!.changed, pending: await harness.count('pending') }).toEqual({
      retried: 20,
      pending: 20,
    });
  });
});

describe('ordering keys', () => {
  const ordered = (payload: string, type = Task) => enqueue(payload, { orderingKey: 'k' }, type);

  test('retried messages go to the back of their key, in their first order', async () => {
    const failed = [await ordered('no'), await ordered('no'), await ordered('no')];
    await drain();
    const later = await ordered('');
    await admin().retry([...failed].reverse());
    expect(await runOrder()).toEqual([later, ...failed]);
  });

  test('a retried message runs though nothing else waits in its key', async () => {
    const id = await ordered('no');
    await drain();
    await admin().retry(id);
    expect(await runOrder()).toEqual([id]);
  });

  test('a failure that blocks its key returns as the head', async () => {
    const all = [await ordered('no', Step), await ordered('', Step), await ordered('', Step)];
    await drain();
    expect((await admin().list({ blocking: true })).messages).toMatchObject([{ id: all[0], blocking: true }]);
    await admin().retry(all[0]!);
    expect(await runOrder()).toEqual(all);
  });

  test.each(['cancel', 'delete'] as const)('%s of a blocker releases its key', async (action) => {
    const [, next] = [await ordered('no', Step), await ordered('', Step), await enqueue('no')];
    await drain();
    expect(await admin()[action]({ blocking: true })).toMatchObject({ matched: 1, changed: 1 });
    expect(await runOrder()).toEqual([next]);
  });

  test.each(['cancel', 'delete'] as const)('%s of a head releases its key', async (action) => {
    const [head, next] = [await enqueue('', { orderingKey: 'k', delay: '1h' }), await ordered('')];
    expect(await runOrder()).toEqual([]);
    await admin()[action](head);
    expect(await runOrder()).toEqual([next]);
  });
});

test('cancel ends what waits, asks what runs to stop, and leaves what finished', async () => {
  const failed = await enqueue('no');
  await drain();
  const [waiting, held] = [await enqueue(), await running()];
  expect(await admin().cancel([failed, waiting, held], { dryRun: true })).toMatchObject({ matched: 2, changed: 0 });
  expect(await admin().cancel([failed, waiting, held])).toEqual({ matched: 3, changed: 1, requested: 1, skipped: 1 });
  await harness.reaches(held, 'Cancelled');
  expect(await states(failed, waiting)).toEqual(['Failed', 'Cancelled']);
});

test('runNow makes a delayed message due, and keeps the place of one that is due', async () => {
  const [delayed, due] = [await enqueue('', { delay: '1h' }), await enqueue()];
  expect(await admin().runNow([delayed, due])).toMatchObject({ changed: 1, skipped: 1 });
  expect((await harness.get(due))!.availableAt <= (await harness.get(delayed))!.availableAt).toBe(true);
  expect(await runOrder()).toHaveLength(2);
});

test('delete leaves no trace, and never takes a running message', async () => {
  await Promise.all([enqueue(), enqueue('no')]);
  await drain();
  await enqueue();
  const held = await running();
  expect(await admin().delete(held)).toMatchObject({ changed: 0, skipped: 1 });
  expect(await admin().delete({ all: true })).toMatchObject({ changed: 3 });
  const counts = await Promise.all(
    ['body', 'pending', 'outcome', 'attempt_error'].map((table) => harness.count(table)),
  );
  expect(counts).toEqual([1, 1, 0, 0]);
});

testLocking('no action waits for a locked message', async () => {
  const id = await enqueue('', { key: 'k', delay: '1h' });
  await harness.dataSource.transaction(async (tx) => {
    await web().queue(tx).enqueue(Task, '', { key: 'k' });
    expect(await admin().delete(id)).toMatchObject({ skipped: 1 });
    expect(await admin().runNow(id)).toMatchObject({ skipped: 1 });
    expect(await admin().cancel(id)).toMatchObject({ requested: 1 });
  });
});

describe('an action on a filter', () => {
  test('works in batches, reports progress, and leaves what arrives meanwhile', async () => {
    await enqueueMany(5);
    const progress: string[] = [];
    const arrivals: Promise<string>[] = [];
    const onProgress = ({ matched, total }: { matched: number; total: number }) => {
      progress.push(`${matched}/${total}`);
      arrivals.push(enqueue());
    };
    expect(await admin().cancel({ type: 'task' }, { batchSize: 2, onProgress })).toMatchObject({ changed: 5 });
    expect(progress).toEqual(['2/5', '4/5', '5/5']);
    expect(await states(...(await Promise.all(arrivals)))).toEqual(['New', 'New', 'New']);
  });

  test('stops between batches when its signal aborts', async () => {
    await enqueueMany(5);
    const stop = new AbortController();
    const options = { batchSize: 2, signal: stop.signal, onProgress: () => stop.abort(new Error('enough')) };
    await expect(admin().delete({ all: true }, options)).rejects.toThrow('enough');
    expect(await admin().count()).toBe(3);
  });

  test('takes more than one full batch', async () => {
    const ids = await enqueueMany(1001);
    expect(await admin().delete(ids, { dryRun: true })).toMatchObject({ matched: 1001 });
    expect(await admin().delete({ state: 'New' })).toMatchObject({ changed: 1001 });
  });

  test.each(['retry', 'cancel', 'runNow', 'delete'] as const)(
    '%s never takes an empty target for everything',
    async (action) => {
      const id = await enqueue('', { delay: '1h' });
      await expect(admin()[action]({})).rejects.toThrow('the filter is empty');
      await expect(admin()[action]({ entityId: undefined, all: false })).rejects.toThrow('the filter is empty');
      await expect(admin()[action](undefined as never)).rejects.toThrow('undefined is not a message id');
      await expect(admin()[action]([id, 'x'])).rejects.toThrow("'x' is not a message id");
      expect(await admin()[action]([])).toMatchObject({ matched: 0 });
      expect(await admin().count({ delayed: true })).toBe(1);
    },
  );

  test('a state that the action cannot change is refused', async () => {
    await expect(admin().retry({ state: 'Succeeded' })).rejects.toThrow(
      'applies to Failed, Cancelled messages, not Succeeded',
    );
  });
});

test('a paused stream is claimed by no worker until it is resumed', async () => {
  expect({ paused: await admin().pause('default'), pausedAgain: await admin().pause('default') }).toEqual({
    paused: true,
    pausedAgain: false,
  });
  const [held, other] = [await enqueue(), await enqueue('', {}, Mail)];
  await drain();
  expect(await states(held, other)).toEqual(['New', 'Succeeded']);
  expect({ resumed: await admin().resume('default'), resumedAgain: await admin().resume('default') }).toEqual({
    resumed: true,
    resumedAgain: false,
  });
  expect(await runOrder()).toEqual([held]);
});

test('retry, runNow and resume wake a worker that would not poll for an hour', async () => {
  const failed = await enqueue('no');
  await drain();
  const delayed = await enqueue('', { delay: '2h' });
  const worker = await harness.worker([handler(Task, () => {})], { pollInterval: '1h' });
  await until(() => worker.status()!.consumers[0]!.lastClaimAt);
  await admin().retry(failed);
  expect(await admin().waitFor(failed)).toBe('Succeeded');
  await admin().pause('default');
  await admin().runNow(delayed);
  await until(() => worker.status()!.consumers[0]!.paused);
  await admin().resume('default');
  expect(await admin().waitFor(delayed)).toBe('Succeeded');
});

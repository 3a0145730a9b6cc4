import { defineJob, defineMessage, handler } from 'typeorm-outbox';
import { dialect, timestamp } from '../support/database';
import { gate, until, useHarness } from '../support/harness';
import { adminKit, Mail, Task } from './fixtures/admin-kit';

const harness = useHarness();
const { admin, web, enqueue, drain, running } = adminKit(harness);
const HOUR = 3_600_000;
const hoursAgo = (hours: number) => ({ availableAt: new Date(Date.now() - hours * HOUR) });
const aboutHours = (hours: number) => ({ asymmetricMatch: (millis: number) => Math.round(millis / HOUR) === hours });

test('the overview counts each message once, by stream, type and state', async () => {
  await Promise.all([enqueue(), enqueue(), enqueue('no', {}, Mail)]);
  await drain();
  await admin().cancel(await enqueue());
  await Promise.all([enqueue('', hoursAgo(2)), enqueue(), enqueue('', { delay: '1h' })]);
  await enqueue('', { orderingKey: 'k', ...hoursAgo(9) }, Mail);
  await running();
  await admin().pause('idle');

  const { streams, totals } = await admin().overview({ window: '1000s' });
  const finished = { succeeded: 2, failed: 1, cancelled: 1 };
  const unfinished = { due: 2, delayed: 1, parked: 1, inProgress: 1, blocked: 0, unhandled: 2, lag: aboutHours(2) };
  const throttled = { throttled: 0, throttledFor: 0 };
  expect(totals).toEqual({ ...finished, ...unfinished, ...throttled, recent: finished, throughput: 0.003 });
  expect(streams).toMatchObject([
    {
      stream: 'default',
      paused: false,
      consumers: 1,
      types: [
        { type: 'slow', inProgress: 1 },
        { type: 'task', due: 2, succeeded: 2 },
      ],
    },
    { stream: 'idle', paused: true, types: [] },
    { stream: 'mail', consumers: 0, failed: 1, parked: 1, lag: 0 },
  ]);
  expect(await admin().depth()).toMatchObject([
    { stream: 'default', type: 'slow', inProgress: 1, lag: 0 },
    { stream: 'default', type: 'task', due: 2, delayed: 1, lag: aboutHours(2), paused: false },
    { stream: 'mail', type: 'mail', parked: 1 },
  ]);
});

test('history gives every bucket, with what finished in it and how late', async () => {
  const old = await enqueue('', hoursAgo(5));
  await Promise.all([enqueue('', hoursAgo(1)), enqueue('no', hoursAgo(3), Mail)]);
  await drain();
  await admin().cancel(await enqueue('', hoursAgo(100)));
  const buckets = await admin().history({ period: '6h', bucket: '1h' });
  const moveTo = (at: Date, where: string) =>
    harness.dataSource.query(`UPDATE ${harness.table('outcome')} SET finished_at = '${timestamp(at)}' WHERE ${where}`);
  await moveTo(buckets[3]!.start, `id = '${old}'`);

  const history = await admin().history({ period: '6h', bucket: '1h' });
  const moved = history.find(({ start }) => start.getTime() === buckets[3]!.start.getTime())!;
  const { availableAt } = (await harness.get(old))!;
  expect(history.map(({ start, end }) => end.getTime() - start.getTime())).toEqual(Array(6).fill(HOUR));
  expect(moved).toMatchObject({ succeeded: 1, failed: 0, averageLag: moved.start.getTime() - availableAt.getTime() });
  expect(history[0]).toMatchObject({ succeeded: 0, averageLag: undefined });
  expect((await admin().overview()).totals).toMatchObject({ succeeded: 2, recent: { succeeded: 1 } });

  await admin().delete(old);
  const all = { period: '20000d', bucket: '10000d' };
  const last = async (filter = {}) => (await admin().history({ ...all, ...filter })).at(-1);
  expect(await last()).toMatchObject({
    succeeded: 1,
    failed: 1,
    cancelled: 1,
    averageLag: aboutHours(2),
    maxLag: aboutHours(3),
  });
  expect(await last({ stream: 'mail' })).toMatchObject({ succeeded: 0, failed: 1 });
  expect(await last({ type: 'task' })).toMatchObject({ failed: 0, maxLag: aboutHours(1) });
  await expect(admin().history({ period: '1d', bucket: '1s' })).rejects.toThrow('the most is 1000');
});

test("failures are grouped by type and exact error, and a group's filter selects just that group", async () => {
  for (const text of ['down', 'down', 'Down', 'down ', '']) await enqueue(text, { tenantId: 'a' });
  await Promise.all([enqueue('down', { tenantId: 'b' }), enqueue('down', { tenantId: 'a' }, Mail)]);
  await drain();
  const groups = await admin().failures({ tenantId: 'a' });
  expect(groups.map(({ count }) => count)).toEqual([2, 1, 1, 1]);
  expect(groups[0]).toMatchObject({ type: 'task', errorName: 'NonRetryableError', errorMessage: 'down' });
  for (const { filter, count } of groups) expect(await admin().count(filter)).toBe(count);
  expect(await admin().failures({ limit: 1 })).toMatchObject([{ count: 3 }]);
});

test('instances lists live workers with what they hold', async () => {
  await running('one');
  const idle = await harness.worker([handler(Task, () => {})], { instanceId: 'two' });
  expect(await admin().instances()).toMatchObject([
    {
      instanceId: 'one',
      pid: process.pid,
      types: ['slow'],
      held: 1,
      holding: [{ stream: 'default', type: 'slow', count: 1 }],
    },
    { instanceId: 'two', held: 0, consumers: { default: { maxConcurrentHandlers: 5 } } },
  ]);
  await idle.stop();
  expect(await admin().instances()).toHaveLength(1);
});

test('schedules are listed, disabled, enabled and run without their definition', async () => {
  await web().jobs('autocommit').upsertRecurring(defineJob('digest'), { cron: '0 3 * * *' });
  const { schedules } = admin();
  expect(await schedules.disable('digest')).toBe(true);
  expect(await schedules.disable('other')).toBe(false);
  expect(await schedules.list()).toMatchObject([{ id: 'digest', enabled: false }]);
  await schedules.enable('digest');
  expect(await schedules.list()).toMatchObject([{ enabled: true }]);
  expect(await harness.get((await schedules.run('digest'))!)).toMatchObject({ type: 'digest', state: 'New' });
});

describe('health', () => {
  const timeout = '30s';

  test('a worker is healthy only once it is started', async () => {
    const worker = harness.host({ consumers: { default: {} }, handlers: [handler(Task, () => {})] });
    expect(await worker.health({ timeout })).toMatchObject({ healthy: false, problems: [{ check: 'consumers' }] });
    await worker.start();
    expect(await worker.health({ timeout })).toEqual({ healthy: true, problems: [], lag: 0 });
  });

  test('lag is a problem only above maxLag, in a watched stream that is not paused', async () => {
    await enqueue('', hoursAgo(2));
    const check = (options = {}) => web().health({ timeout, ...options });
    expect(await check()).toMatchObject({ healthy: true, lag: aboutHours(2) });
    expect(await check({ maxLag: '1h' })).toMatchObject({ healthy: false, problems: [{ check: 'lag' }] });
    expect(await check({ maxLag: '1h', streams: ['mail'] })).toMatchObject({ healthy: true });
    await admin().pause('default');
    expect(await check({ maxLag: '1h' })).toMatchObject({ healthy: true });
  });

  test('a database that gives no answer is reported, not thrown', async () => {
    const dataSource = await harness.connect({ poolSize: 1 });
    const host = harness.host({ dataSource });
    await dataSource.transaction(async () => {
      const problems = [{ check: 'database', message: 'The database gave no answer in 50 ms' }];
      expect(await host.health({ timeout: 50 })).toEqual({ healthy: false, problems, lag: undefined });
    });
    expect(await host.health({ timeout })).toMatchObject({ healthy: true });
  });

  test('a handler that outlives its timeout is reported until it returns', async () => {
    const Stubborn = defineMessage('stubborn', { timeout: 20, retry: { maxAttempts: 1 } });
    const release = gate();
    const worker = await harness.worker([handler(Stubborn, () => release.opened)]);
    const id = await worker.queue('autocommit').enqueue(Stubborn, {});
    const problem = await until(async () => (await worker.health({ timeout })).problems[0]);
    expect(problem).toEqual({ check: 'handlers', message: expect.stringContaining(id) });
    release.open();
    await until(async () => (await worker.health()).healthy);
  });

  test('claims and renewals that fail are reported', async () => {
    const worker = await harness.worker([handler(Task, () => {})], { lease: '1s' });
    const onPostgres = harness.dataSource.options.type === 'postgres';
    const rename = (from: string, to: string) =>
      harness.dataSource.query(
        onPostgres
          ? `ALTER TABLE ${harness.table(from)} RENAME TO ${to}`
          : dialect === 'mysql'
            ? `RENAME TABLE ${harness.table(from)} TO ${harness.table(to)}`
            : `EXEC sp_rename '${harness.schema}.${from}', '${to}', 'OBJECT'`,
      );
    for (const [table, check] of [
      ['paused_stream', 'consumers'],
      ['instance', 'leases'],
    ] as const) {
      await rename(table, 'away');
      try {
        await until(async () => (await worker.health()).problems.some((problem) => problem.check === check));
      } finally {
        await rename('away', table);
      }
      expect(await until(async () => (await worker.health()).healthy)).toBe(true);
    }
  });
});

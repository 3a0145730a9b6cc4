// This import comes first, since it replaces the timers that the library loads.
import { controlClock } from '../support/clock';
import path from 'node:path';
import { defineJob, defineMessage, handler, job } from 'typeorm-outbox';
import { startChild } from '../support/child';
import { gate, until, useHarness } from '../support/harness';
import { startProxy, type DatabaseProxy } from '../support/proxy';
import { connectThroughProxy } from './fixtures/proxied';

const harness = useHarness();
const Plain = defineMessage<null>('plain');
const Transactional = defineMessage<null>('transactional');
const Nightly = defineJob('nightly');

const outages = {
  down(proxy: DatabaseProxy) {
    proxy.refuse();
    proxy.cut();
  },
  silent: (proxy: DatabaseProxy) => proxy.blackhole(),
};

/** Does what a minute without renewals does on the database's clock, which a test cannot move. */
async function expireLeases() {
  const minute = `interval '1 minute'`;
  await harness.dataSource.query(`UPDATE ${harness.table('pending')} SET lease_until = lease_until - ${minute}`);
  await harness.dataSource.query(
    `UPDATE ${harness.table('instance')} SET seen_at = seen_at - ${minute}, live_until = live_until - ${minute}`,
  );
}

test('with the database down for a minute, a worker logs a few lines, does not spin, and resumes', async () => {
  const clock = controlClock(harness);
  const { proxy, dataSource } = await connectThroughProxy(harness);
  const queue = harness.host({ notifications: false }).queue('autocommit');
  const finish = gate();
  const run = jest.fn(() => finish.opened);
  const before = await queue.enqueue(Plain, null);
  const handlers = [handler(Plain, run), job(Nightly, () => undefined, { recurring: [{ cron: '0 2 29 2 *' }] })];
  const worker = await harness.worker(handlers, { dataSource });
  await until(() => run.mock.calls.length === 1);

  const [startedAt, cpu] = [performance.now(), process.cpuUsage()];
  outages.down(proxy);
  finish.open();
  const during = await queue.enqueue(Plain, null);
  await clock.skipIdleTime(60_000, proxy);
  const elapsed = performance.now() - startedAt;
  const { user, system } = process.cpuUsage(cpu);

  // Five loops try to connect: claims, results, renewals, schedules and the listener. Each backs off to 2.5 s or more.
  expect(proxy.attempts).toBeLessThan(5 * (10 + elapsed / 2500));
  // A worker whose timers had missed the skipped time would have tried less often than this.
  expect(proxy.attempts).toBeGreaterThan(60);
  expect((user + system) / 1000).toBeLessThan(elapsed / 10);
  expect(worker.logs.length).toBeGreaterThan(0);
  // Each operation that fails logs one line a minute.
  expect(worker.logs.length).toBeLessThanOrEqual(10);
  expect(worker.logs.join()).not.toContain(new URL(proxy.url).password || 'password');
  await expireLeases();
  proxy.heal();

  await harness.reaches(before, 'Succeeded');
  await harness.reaches(during, 'Succeeded');
  await until(() => !worker.status()!.renewalFailing);
}, 180_000);

test.each(['down', 'silent'] as const)(
  'with the database %s, stop() resolves, the process ends by itself, and another worker takes over',
  async (outage) => {
    const proxy = await startProxy();
    harness.onCleanup(() => proxy.close());
    const queue = harness.host().queue('autocommit');
    const ids = [await queue.enqueue(Plain, null), await queue.enqueue(Transactional, null)];
    const file = path.join(__dirname, 'fixtures', 'cut-off-worker.ts');
    const options = { shutdownTimeout: 200, instanceId: 'one' };
    // With so long a timeout, a timer that outlived the stop would keep the process from ending.
    const child = startChild(harness, file, { ...options, queryTimeout: '1h' }, { DATABASE_URL: proxy.url });
    for (const line of ['started', 'plain', 'transactional']) await child.says(line);

    outages[outage](proxy);
    child.signal('SIGUSR2');
    child.signal('SIGTERM');
    await child.says('stopped');

    expect(await child.exited).toBe(0);
    expect(child.output()).toContain('Stopped with 2 results unwritten');
    await harness.worker([handler(Plain, () => undefined), handler(Transactional, () => undefined)], options);
    for (const id of ids) expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 2 });
  },
  120_000,
);

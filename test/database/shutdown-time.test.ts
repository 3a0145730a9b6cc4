// This import comes first, since it replaces the timers that the library loads.
import { controlClock } from '../support/clock';
import { setTimeout as sleep } from 'node:timers/promises';
import { createHost, defineJob, job } from 'typeorm-outbox';
import { aborted, until, useHarness } from '../support/harness';
import { startProxy } from '../support/proxy';

const harness = useHarness();
const Long = defineJob('long');
const schedule = () => harness.host().jobs('autocommit').schedule(Long, undefined);
const oneSlot = { consumers: { default: { maxConcurrentHandlers: 1 } } };

test("by default, a host with two workers releases their long jobs well within Kubernetes' 30 s", async () => {
  const clock = controlClock(harness);
  const proxy = await startProxy();
  harness.onCleanup(() => proxy.close());
  const dataSource = await harness.connect({ url: proxy.url });
  let running = 0;
  const handlers = [job(Long, () => new Promise(() => running++))];
  const ids = [await schedule(), await schedule()];
  const workers = ids.map(() => harness.host({ ...oneSlot, dataSource, handlers, shutdownTimeout: undefined }));
  const host = createHost().add(workers[0]!).add(workers[1]!);
  await host.start();
  await until(() => running === 2);

  const began = performance.now();
  const stoppedAt = host.stop().then(() => performance.now());
  await clock.skipIdleTime(20_000, proxy);
  const seconds = ((await stoppedAt) - began) / 1000;

  expect(seconds).toBeGreaterThanOrEqual(20);
  expect(seconds).toBeLessThan(28);
  for (const id of ids) expect(await harness.get(id)).toMatchObject({ state: 'New', attempts: 0 });
}, 90_000);

test('a handler that a shutdown aborts has a moment to wind down before another worker gets its message', async () => {
  const log: string[] = [];
  const id = await schedule();
  const windsDown = job(Long, async (_, { signal }) => {
    log.push('began');
    await aborted(signal);
    await sleep(400);
    log.push('wound down');
  });
  const leaving = await harness.worker([windsDown], { shutdownTimeout: 1000 });
  await until(() => log.length > 0);
  await harness.worker([job(Long, () => void log.push('began again'))]);
  await leaving.stop();
  expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 1 });
  expect(log).toEqual(['began', 'wound down', 'began again']);
});

import { setTimeout as sleep } from 'node:timers/promises';
import { defineJob, defineMessage, handler, job } from 'typeorm-outbox';
import { gate, until, useHarness } from '../support/harness';

const harness = useHarness();
const streams = ['big', 'small'];
const Task = defineMessage('task');

test.each([0, 100])('two busy transactional streams share the pool (the second prefetches %i)', async (prefetch) => {
  const queue = harness.host({ streams }).queue('autocommit');
  for (const stream of streams) await queue.enqueueMany(Task, Array(300).fill({ payload: 1, stream }));
  const runs: string[] = [];
  // Long beside a claim, so that connections are what the streams lack.
  const run = handler(Task, ({ stream }) => (runs.push(stream), sleep(30)), {
    transactional: true,
  });
  const consumers = {
    big: { maxConcurrentHandlers: 100, prefetch: 100 },
    small: { maxConcurrentHandlers: 10, prefetch },
  };
  await harness.worker([run], { streams, consumers });
  await until(() => runs.length >= 300);
  const share = runs.slice(0, 300).filter((stream) => stream === 'small').length / 300;
  expect(share).toBeGreaterThan(0.25);
  expect(share).toBeLessThan(0.75);
});

test.each([0, 20])('recovered jobs that wait to run alone hold up no fresh message (prefetch %i)', async (prefetch) => {
  const Suspect = defineJob('suspect', { retry: { maxAttempts: 1 } });
  const jobs = harness.host().jobs('autocommit');
  for (let n = 0; n < 30; n++) await jobs.schedule(Suspect);
  // What a crash leaves of prefetched claims.
  await harness.dataSource.query(
    `UPDATE ${harness.table('pending')} SET token = id, owner = 'gone', lease_until = '2001-01-01', attempts = 1`,
  );
  const finish = gate();
  const run = jest.fn(() => finish.opened);
  const consumers = { default: { maxConcurrentHandlers: 3, prefetch } };
  const worker = await harness.worker([job(Suspect, run), handler(Task, () => {})], { consumers, lease: '1h' });

  await harness.reaches(await worker.queue('autocommit').enqueue(Task, 1), 'Succeeded');

  await until(() => run.mock.calls.length > 0);
  expect(run).toHaveBeenCalledTimes(1);
  finish.open();
  await until(async () => (await harness.count('outcome', `state = 'Succeeded' AND attempts = 1`)) === 31);
});

test("a prefetched job that waits for a slot does not keep its type's place from another stream", async () => {
  const Capped = defineJob('capped', { maxConcurrency: 1 });
  const finish = gate();
  harness.onCleanup(finish.open);
  const consumers = { big: { maxConcurrentHandlers: 1, prefetch: 5 }, small: {} };
  const worker = await harness.worker([job(Capped, () => {}), handler(Task, () => finish.opened)], {
    streams,
    consumers,
  });
  await harness.reaches(await worker.queue('autocommit').enqueue(Task, 1, { stream: 'big' }), 'InProgress');
  const jobs = worker.jobs('autocommit');
  await harness.reaches(await jobs.schedule(Capped, undefined, { stream: 'big' }), 'InProgress');

  await harness.reaches(await jobs.schedule(Capped, undefined, { stream: 'small' }), 'Succeeded');
});

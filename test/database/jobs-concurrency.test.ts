import { defineJob, job, type JobDefinition } from 'typeorm-outbox';
import { aborted, gate, until, useHarness } from '../support/harness';

const t = useHarness();
const streams = ['a', 'b'];
const Capped = defineJob('capped', { maxConcurrency: 2, priority: 5 });
const Other = defineJob('other');

async function schedule(type: JobDefinition<undefined>, count: number, stream?: string) {
  const jobs = t.host({ streams }).jobs('autocommit');
  for (let i = 0; i < count; i++) await jobs.schedule(type, undefined, { stream });
}

/** A job that runs until it is let go, and counts how many run at once. */
function held() {
  const { open, opened } = gate();
  const probe = {
    running: 0,
    most: 0,
    letGo: open,
    run: async () => {
      probe.most = Math.max(probe.most, ++probe.running);
      await opened;
      await t.count('pending');
      probe.running--;
    },
  };
  return probe;
}

const allDone = () => until(async () => (await t.count('pending')) === 0);

test.each([0, 50])('jobs over the cap stay New and hold up no other type, with prefetch %d', async (prefetch) => {
  const probe = held();
  await schedule(Capped, 10);
  await schedule(Other, 5);
  const consumers = { default: { maxConcurrentHandlers: 3, prefetch } };
  await t.worker([job(Capped, probe.run), job(Other, () => {})], { consumers });

  await until(async () => (await t.count('message', `state = 'Succeeded'`)) === 5);
  expect(await t.count('message', `state = 'New' AND attempts = 0`)).toBe(8);
  probe.letGo();
  await allDone();

  expect(probe.most).toBe(2);
});

test('the cap covers all streams of a host, and a freed place is filled without a poll', async () => {
  const probe = held();
  for (const stream of streams) await schedule(Capped, 6, stream);
  const options = { streams, consumers: { a: {}, b: {} }, pollInterval: '1h', notifications: false };
  await t.worker([job(Capped, probe.run)], options);

  await until(() => probe.running === 2);
  probe.letGo();
  await allDone();

  expect(probe.most).toBe(2);
});

test('each host has a cap of its own', async () => {
  const probe = held();
  await schedule(Capped, 6);
  await t.worker([job(Capped, probe.run)]);
  await t.worker([job(Capped, probe.run)]);

  await until(() => probe.running === 4);
  probe.letGo();
  await allDone();

  expect(probe.most).toBe(4);
});

test('a place is freed by a failure, a snooze, a timeout and a cancel', async () => {
  const One = defineJob<string>('one', { maxConcurrency: 1, timeout: 500 });
  const jobs = t.host().jobs('autocommit');
  for (const ending of ['fail', 'snooze', 'hang', 'cancel']) await jobs.schedule(One, ending);
  const last = await jobs.schedule(One, 'succeed');

  await t.worker([
    job(One, async (ending, context) => {
      if (ending === 'fail') throw new Error('no luck');
      if (ending === 'snooze') context.snooze('1h');
      if (ending === 'cancel') await context.jobs.cancel(context.jobId);
      if (ending !== 'succeed') await aborted(context.signal);
    }),
  ]);

  expect(await t.reaches(last, 'Succeeded')).toMatchObject({ attempts: 1 });
});

test('a transactional job under its cap waits for a connection without spinning', async () => {
  const probe = held();
  const dataSource = await t.connect({ poolSize: 2 });
  await schedule(Capped, 4);
  await t.worker([job(Capped, probe.run, { transactional: true })], { dataSource });

  await until(() => probe.running === 1);
  expect(await t.count('message', `state = 'New'`)).toBe(3);
  probe.letGo();
  await allDone();

  expect(probe.most).toBe(1);
});

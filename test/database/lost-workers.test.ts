import { setTimeout as sleep } from 'node:timers/promises';
import { batchHandler, defineJob, defineMessage, defineThrottle, handler, job } from 'typeorm-outbox';
import { startChild } from '../support/child';
import { timestamp } from '../support/database';
import { gate, until, useHarness } from '../support/harness';
import { Approved, Import, Once, Plain, Poison } from './fixtures/lost-contracts';

const harness = useHarness();
const pod = { instanceId: 'pod', lease: '1h' };
const child = (env = {}) => startChild(harness, require.resolve('./fixtures/lost-worker'), pod, env);
const jobs = () => harness.host().jobs('autocommit');
const queue = () => harness.host().queue('autocommit');

async function killDuring(line: string) {
  const doomed = child();
  await doomed.says(line);
  await doomed.kill();
}

describe('a job with no retry', () => {
  test("runs again after a SIGKILL, so the manual's import succeeds", async () => {
    const id = await jobs().schedule(Import, { url: 'prices.csv' });
    await jobs().signal(id, Approved, { by: 'finance' });
    const doomed = child({ HANG: '1' });
    await doomed.says('hanging 5');
    await doomed.kill();
    child();
    expect(await harness.host().admin.waitFor(id, { timeout: '50s' })).toBe('Succeeded');
    expect(await harness.count('message', `type = 'csv.load' AND state = 'Succeeded'`)).toBe(200);
  }, 120_000);

  test('ends Failed at the third loss of its worker', async () => {
    const id = await jobs().schedule(Plain, 'hang');
    await killDuring('plain');
    for (const attempts of [2, 3]) {
      const doomed = child();
      await Promise.race([doomed.says('plain'), harness.reaches(id, 'Failed').catch(() => undefined)]);
      expect(await harness.get(id)).toMatchObject({ state: 'InProgress', attempts });
      await doomed.kill();
    }
    await harness.worker([job(Plain, () => undefined)], pod);
    expect(await harness.reaches(id, 'Failed')).toMatchObject({ attempts: 3, error: { name: 'WorkerLostError' } });
  }, 120_000);

  test('ends at its first error, also after a loss, and its context says that the attempt is the last', async () => {
    const id = await jobs().schedule(Plain, 'hang');
    await killDuring('plain');
    const seen: object[] = [];
    const fail = job(Plain, (_, { attempt, maxAttempts }) => {
      seen.push({ attempt, maxAttempts });
      throw new Error('no');
    });
    await harness.worker([fail], pod);
    expect(await harness.reaches(id, 'Failed')).toMatchObject({ attempts: 2, error: { message: 'no' } });
    expect(seen).toEqual([{ attempt: 2, maxAttempts: 2 }]);
  });
});

test("a maxAttempts on a job's definition or in jobRetry counts a lost run", async () => {
  const ids = [await jobs().schedule(Once, undefined), await jobs().schedule(Plain, 'hang')];
  const doomed = child();
  await Promise.all([doomed.says('once'), doomed.says('plain')]);
  await doomed.kill();
  const run = jest.fn();
  await harness.worker([job(Once, run), job(Plain, run)], { ...pod, jobRetry: { maxAttempts: 1 } });
  for (const id of ids) expect(await harness.reaches(id, 'Failed')).toMatchObject({ attempts: 1 });
  expect(run).not.toHaveBeenCalled();
});

test('a message that keeps killing the process fails none of the jobs beside it', async () => {
  const poison = await queue().enqueue(Poison, undefined);
  await jobs().scheduleMany(Plain, Array(100).fill({ params: 'quick' }));
  for (let run = 0; run < 5; run++) expect(await child().exited).toBe('SIGKILL');
  await harness.worker([job(Plain, () => undefined), handler(Poison, () => undefined)], pod);
  expect(await harness.reaches(poison, 'Failed')).toMatchObject({ attempts: 5 });
  await until(async () => (await harness.count('pending')) === 0);
  expect(await harness.count('message', `type = 'plain' AND state = 'Succeeded'`)).toBe(100);
}, 180_000);

describe('a message that has been in two crashes', () => {
  const retry = { maxAttempts: 8 };
  const Suspect = defineMessage('suspect', { retry });
  const Other = defineMessage<number>('other', { stream: 'other' });
  const streams = ['other'];
  const otherQueue = () => harness.host({ streams }).queue('autocommit');
  const ofOther = { streams, consumers: { other: {} } };

  /** Leaves a waiting message as workers do whose attempts ended with these errors. */
  async function afterAttempts(id: string, names = ['WorkerLostError', 'WorkerLostError']): Promise<string> {
    const { dataSource, table } = harness;
    for (const [n, name] of names.entries()) {
      await dataSource.query(`INSERT INTO ${table('attempt_error')} (message_id, failed_at, attempt, name, message)
        VALUES ('${id}', '${timestamp(new Date())}', ${n + 1}, '${name}', '')`);
    }
    await dataSource.query(
      `UPDATE ${table('pending')} SET attempts = ${names.length}, recovered = '1' WHERE id = '${id}'`,
    );
    return id;
  }

  /** Counts the handlers that run at once. */
  function company() {
    const counts = { running: 0, others: 0, besideSuspect: 0 };
    return {
      counts,
      other: (millis: number) => async () => {
        counts.running++;
        counts.others++;
        await sleep(millis);
        counts.running--;
      },
      suspect: async () => {
        const { running, others } = counts;
        await sleep(200);
        counts.besideSuspect += running + counts.others - others;
      },
    };
  }

  test('runs beside nothing of another host with a backlog, which then goes on', async () => {
    const { counts, other, suspect } = company();
    const id = await afterAttempts(await queue().enqueue(Suspect, undefined));
    await otherQueue().enqueueMany(Other, Array(2000).fill({ payload: 1 }));
    const dataSource = await harness.connect();
    await harness.worker([handler(Other, other(30))], { dataSource, streams, consumers: { other: { prefetch: 20 } } });
    await until(() => counts.others > 0);
    await harness.worker([handler(Suspect, suspect)]);
    await harness.reaches(id, 'Succeeded');
    const { others, besideSuspect } = counts;
    expect({ besideSuspect, hasBacklog: others < 2000 }).toEqual({ besideSuspect: 0, hasBacklog: true });
    await until(() => counts.others > others);
  });

  test('has a call of its batch handler to itself', async () => {
    const ids = await queue().enqueueMany(Suspect, Array(5).fill({ payload: undefined }));
    for (const id of ids.slice(0, 2)) await afterAttempts(id);
    const sizes: number[] = [];
    await (await harness.worker([batchHandler(Suspect, ({ length }) => sizes.push(length), { size: 10 })])).drain();
    expect(sizes).toEqual([3, 1, 1]);
  });

  test('is not one that has failed once and then been in one crash', async () => {
    const hold = gate();
    const other = await otherQueue().enqueue(Other, 1);
    await harness.worker([handler(Other, () => hold.opened)], ofOther);
    await harness.reaches(other, 'InProgress');
    const id = await afterAttempts(await queue().enqueue(Suspect, undefined), ['Error', 'WorkerLostError']);
    await harness.worker([handler(Suspect, () => undefined)]);
    await harness.reaches(id, 'Succeeded');
    hold.open();
  });

  test('does not keep other work from starting while it waits for a long handler', async () => {
    const hold = gate();
    const long = await otherQueue().enqueue(Other, 1);
    await harness.worker([handler(Other, ({ payload }) => payload === 1 && hold.opened)], ofOther);
    await harness.reaches(long, 'InProgress');
    const id = await afterAttempts(await queue().enqueue(Suspect, undefined));
    const run = jest.fn();
    await harness.worker([handler(Suspect, run)]);
    await harness.reaches(id, 'InProgress');

    await harness.reaches(await otherQueue().enqueue(Other, 2), 'Succeeded');
    expect(run).not.toHaveBeenCalled();
    hold.open();
    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 3 });
  });

  test("keeps its start under a throttle's rate for as long as it waits", async () => {
    const throttle = defineThrottle('hourly', { rate: { max: 1, per: '1h' } });
    const Rated = defineMessage('rated', { retry, throttle });
    const { counts, other, suspect } = company();
    await otherQueue().enqueue(Other, 1);
    const id = await afterAttempts(await queue().enqueue(Rated, undefined));
    await harness.worker([handler(Other, other(6500))], ofOther);
    await until(() => counts.others > 0);
    const worker = await harness.worker([handler(Rated, suspect)]);
    await until(() => worker.events.some(({ type }) => type === 'succeeded'));
    expect(worker.events).toMatchObject([{ type: 'started', id }, { type: 'succeeded' }]);
    expect(counts.besideSuspect).toBe(0);
  });

  test('can wait for the result of a job that only this process runs', async () => {
    const Helper = defineJob('helper');
    const id = await afterAttempts(await queue().enqueue(Suspect, undefined));
    const host = harness.host();
    const wait = handler(Suspect, async (_, context) => {
      await host.resultOf(Helper, await context.jobs.schedule(Helper, undefined), { timeout: '10s' });
    });
    await harness.worker([wait, job(Helper, () => undefined)]);
    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 3 });
  });

  test('leaves the hosts that it keeps from claiming healthy', async () => {
    const [started, hold] = [gate(), gate()];
    const idle = await harness.worker([handler(Other, () => undefined)], { ...ofOther, queryTimeout: 1000 });
    await afterAttempts(await queue().enqueue(Suspect, undefined));
    await harness.worker([handler(Suspect, () => (started.open(), hold.opened))]);
    await started.opened;
    await sleep(1300);
    expect((await idle.health()).problems).toEqual([]);
    hold.open();
  });
});

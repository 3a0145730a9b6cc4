import { createHost, defineJob, defineMessage, handler, Job, job, JobWorker, ValidationError } from 'typeorm-outbox';
import type { IJob, JobContext } from 'typeorm-outbox';
import { z } from 'zod';
import type { MaintenanceTask } from '../../lib/worker/maintenance-task';
import { aborted, gate, until, useHarness } from '../support/harness';
import { countTaskRuns } from '../support/worker-seam';

const t = useHarness();
const jobs = () => t.host({ streams: ['reports'] }).jobs('autocommit');
const Plain = defineJob('plain');
const fail = () => Promise.reject(new Error('no luck'));

describe('a job', () => {
  test('runs in a worker with its parsed parameters and context, scheduled by a host that lacks its class', async () => {
    const Remind = defineJob('remind', { schema: z.object({ to: z.string(), times: z.number().default(1) }) });
    const ran = gate<[unknown, JobContext]>();
    @Job(Remind)
    class RemindJob implements IJob<{ to: string; times: number }> {
      execute(params: { to: string; times: number }, context: JobContext) {
        ran.open([params, context]);
      }
    }
    await t.worker([RemindJob]);

    const id = await jobs().schedule(Remind, { to: 'a' }, { tenantId: 7, correlationId: 'c' });

    const [params, context] = await ran.opened;
    expect(params).toEqual({ to: 'a', times: 1 });
    expect(context).toMatchObject({ jobId: id, jobType: 'remind', tenantId: '7', correlationId: 'c', attempt: 1 });
    expect(await t.reaches(id, 'Succeeded')).toMatchObject({ stream: 'default' });
  });

  test('needs no parameters, and goes to the stream that it names', async () => {
    const Report = defineJob('report', { stream: 'reports' });
    const seen: unknown[] = [];
    @Job(Report)
    class ReportJob implements IJob {
      execute(params: undefined) {
        seen.push(params);
      }
    }
    await t.worker([ReportJob], { streams: ['reports'], consumers: { reports: {} } });

    expect(await t.reaches(await jobs().schedule(Report), 'Succeeded')).toMatchObject({ stream: 'reports' });
    expect(seen).toEqual([undefined]);
  });

  test('is refused with the field named if its parameters are wrong', async () => {
    const Typed = defineJob('typed', { schema: z.object({ to: z.string() }) });
    const refused = jobs().schedule(Typed, { to: 1 } as never);

    await expect(refused).rejects.toThrow(ValidationError);
    await expect(refused).rejects.toThrow(/Cannot schedule 'typed'.*to/);
    await expect(jobs().schedule(defineMessage('m') as never)).rejects.toThrow('takes a job definition');
    expect(await t.count('message')).toBe(0);
  });

  test("exists only if the caller's transaction commits", async () => {
    const host = t.host();
    const kept = await t.dataSource.transaction((tx) => host.jobs(tx).schedule(Plain));
    const undone = t.dataSource.transaction((tx) => host.jobs(tx).schedule(Plain).then(fail));

    await expect(undone).rejects.toThrow('no luck');
    expect(await t.get(kept)).toMatchObject({ state: 'New' });
    expect(await t.count('message')).toBe(1);
  });

  test('waits for its delay or its instant, whatever its priority', async () => {
    const availableAt = new Date('2999-01-01T00:00:00.123Z');
    const delayed = await jobs().schedule(Plain, undefined, { delay: '1h', priority: 100 });
    const timed = await jobs().schedule(Plain, undefined, { availableAt, priority: 100 });
    const soon = await jobs().schedule(Plain, undefined, { delay: 100 });
    await t.worker([job(Plain, () => {})]);

    const done = await t.reaches(soon, 'Succeeded');
    expect(+done.finishedAt! - +done.createdAt).toBeGreaterThanOrEqual(99);
    const waiting = (await t.get(delayed))!;
    expect({ state: waiting.state, delayMillis: +waiting.availableAt - +waiting.createdAt }).toEqual({
      state: 'New',
      delayMillis: 3_600_000,
    });
    expect(await t.get(timed)).toMatchObject({ state: 'New', availableAt });
  });

  test('runs before due jobs of lower priority', async () => {
    const Low = defineJob<string>('low');
    const High = defineJob<string>('high', { priority: 10 });
    const order: string[] = [];
    await jobs().schedule(Low, 'negative', { priority: -1 });
    await jobs().schedule(Low, 'default');
    await jobs().schedule(High, 'defined');
    await jobs().schedule(Low, 'given', { priority: 20 });
    const handlers = [Low, High].map((type) => job(type, (name) => order.push(name)));

    await t.host({ handlers, consumers: { default: { maxConcurrentHandlers: 1 } } }).drain();

    expect(order).toEqual(['given', 'defined', 'default', 'negative']);
  });

  test('commits what it schedules with its success if it is transactional', async () => {
    const Parent = defineJob('parent', { retry: { maxAttempts: 2, baseDelay: 0 } });
    const run = async (_: undefined, context: JobContext) => {
      await context.jobs.schedule(Plain);
      if (context.attempt === 1) await fail();
    };
    await t.worker([job(Parent, run, { transactional: true })]);

    expect(await t.reaches(await jobs().schedule(Parent), 'Succeeded')).toMatchObject({ attempts: 2 });
    expect(await t.count('message', `type = 'plain'`)).toBe(1);
  });

  test('reaches its failure handler', async () => {
    const Doomed = defineJob<{ n: number }>('doomed');
    const heard = gate<unknown>();
    await t.worker([job(Doomed, fail), handler(Doomed.failed, heard.open)]);

    const id = await jobs().schedule(Doomed, { n: 1 });

    const failure = { message: { id, payload: { n: 1 } }, error: { message: 'no luck' }, attempts: 1 };
    expect(await heard.opened).toMatchObject(failure);
  });
});

describe('retries of a job', () => {
  test('there are none by default, whatever messages get', async () => {
    await t.worker([job(Plain, fail)], { retry: { maxAttempts: 9, baseDelay: 0 } });
    expect(await t.reaches(await jobs().schedule(Plain), 'Failed')).toMatchObject({ attempts: 1 });
  });

  test('jobRetry changes the default', async () => {
    await t.worker([job(Plain, fail)], { jobRetry: { maxAttempts: 2 } });
    expect(await t.reaches(await jobs().schedule(Plain), 'Failed')).toMatchObject({ attempts: 2 });
  });

  test('maxAttempts counts the first run, and scheduledAt stays the first due time', async () => {
    const Retried = defineJob('retried', { retry: { maxAttempts: 3, baseDelay: 0 } });
    const availableAt = new Date('2020-02-03T04:05:06.789Z');
    const seen: Date[] = [];
    await t.worker([job(Retried, (_, { scheduledAt }) => seen.push(scheduledAt) && fail())]);

    await t.reaches(await jobs().schedule(Retried, undefined, { availableAt }), 'Failed');

    expect(seen).toEqual([availableAt, availableAt, availableAt]);
  });

  test('a timeout spends an attempt', async () => {
    const Slow = defineJob('slow', { timeout: 20, retry: { maxAttempts: 2, baseDelay: 0 } });
    await t.worker([job(Slow, (_, { signal }) => aborted(signal))]);

    const { errors } = await t.reaches(await jobs().schedule(Slow), 'Failed');

    expect(errors.map(({ name }) => name)).toEqual(['TimeoutError', 'TimeoutError']);
  });
});

describe('with workers and the host', () => {
  test('a host starts messaging beside a worker, and stops it once its running job is saved', async () => {
    const [started, finish, scheduled] = [gate(), gate(), gate<string>()];
    const handlers = [job(Plain, () => (started.open(), finish.opened))];
    const messaging = t.host({ handlers, consumers: { default: {} }, shutdownTimeout: '1m' });
    const feeder = new JobWorker({ period: 0, process: () => jobs().schedule(Plain).then(scheduled.open) });
    const host = createHost().add(messaging).add(feeder);

    await host.start();
    await started.opened;
    const stopped = host.stop();
    finish.open();
    await stopped;

    expect(await t.get(await scheduled.opened)).toMatchObject({ state: 'Succeeded' });
    expect(messaging.status()).toBeUndefined();
  });

  test('retention and the schedule tick repeat, and have no next run once the worker has stopped', async () => {
    const runs = countTaskRuns();
    const options = { retention: { sweepInterval: 50 } };
    const repeated = (tasks: MaintenanceTask[]) =>
      ['purge finished messages', 'fire schedules'].every(
        (name) => runs.get(tasks.find((task) => task.name === name)!)! > 1,
      );
    const worker = await t.worker([job(Plain, () => {})], options);
    const tasks = [...runs.keys()];

    await until(() => repeated(tasks));
    await worker.stop();

    // A second worker's runs show that the time for another run has passed.
    const countsAtStop = tasks.map((task) => runs.get(task));
    await t.worker([job(Plain, () => {})], options);
    await until(() => repeated([...runs.keys()].slice(tasks.length)));
    expect(tasks.map((task) => runs.get(task))).toEqual(countsAtStop);
  });
});

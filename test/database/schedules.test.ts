import { ConfigurationError, defineJob, job, nextOccurrences, RecurringJob } from 'typeorm-outbox';
import type { JobContext, MessagingOptions, RecurringOptions } from 'typeorm-outbox';
import { startChild } from '../support/child';
import { timestamp } from '../support/database';
import { until, useHarness } from '../support/harness';

const t = useHarness();
const DOOMED_WORKER = `${__dirname}/fixtures/doomed-worker.ts`;
const jobs = () => t.host().jobs('autocommit');
const stored = async () => (await jobs().listRecurring())[0]!;
const consumers = { default: {} };
const Tick = defineJob('tick');
const YEARLY = '0 0 1 1 *';
const newYear = (yearsFromNow: number) => new Date(Date.UTC(new Date().getUTCFullYear() + yearsFromNow, 0));

/** Stands for hosts that were down since then. */
const dueSince = (at: Date) => t.dataSource.query(`UPDATE ${t.table('schedule')} SET next_run_at = '${timestamp(at)}'`);

/** Starts a host with these declarations, lets it do what is due, and resolves with the instants that ran. */
async function boot(recurring: RecurringOptions[], options: Partial<MessagingOptions> = {}) {
  const ran: Date[] = [];
  const handlers = [job(Tick, (_, { scheduledAt }) => ran.push(scheduledAt), { recurring })];
  await t.host({ handlers, consumers, ...options }).drain();
  return ran.sort((a, b) => +a - +b);
}

describe('declarations', () => {
  test("a class can have several, and the first takes the job's name", async () => {
    const ran: JobContext[] = [];
    @RecurringJob(Tick, { cron: '30 2 1 1 *', timeZone: 'Europe/Rome' })
    @RecurringJob(Tick, { cron: '* * * * * *', id: 'tick:often', tenantId: 'acme' })
    class TickJob {
      execute(_: undefined, context: JobContext) {
        ran.push(context);
      }
    }
    const worker = await t.worker([TickJob]);

    const { scheduledAt, tenantId, jobId } = await until(() => ran[0]);

    expect(scheduledAt.getMilliseconds()).toBe(0);
    expect(tenantId).toBe('acme');
    const fired = await until(() => worker.events.find((event) => 'scheduleId' in event && event.id === jobId));
    expect(fired).toMatchObject({ type: 'scheduleFired', scheduleId: 'tick:often', scheduledAt });
    expect(await jobs().listRecurring()).toMatchObject([
      { id: 'tick', declared: true, nextRunAt: nextOccurrences('30 2 1 1 *', { timeZone: 'Europe/Rome' })[0] },
      { id: 'tick:often', timeZone: 'UTC' },
    ]);
  });

  test('two with one id throw, on a class, on a function or across jobs', () => {
    class Twice {
      execute() {}
    }
    RecurringJob(Tick, { cron: YEARLY })(Twice);
    const recurring = [{ cron: YEARLY, id: 'tick' }];
    const handlers = [Tick, defineJob('other')].map((type) => job(type, () => {}, { recurring }));

    expect(() => RecurringJob(Tick, { cron: '@daily' })(Twice)).toThrow("the id 'tick'");
    expect(() => job(Tick, () => {}, { recurring: [{ cron: YEARLY }, ...recurring] })).toThrow("the id 'tick'");
    expect(() => t.host({ handlers, consumers })).toThrow("the id 'tick'");
  });

  test.each([{ cron: '' }, { cron: '0 9 * *' }, { cron: YEARLY, timeZone: 'Europe/Roma' }])('%j throws', (options) => {
    expect(() => RecurringJob(Tick, options)).toThrow(ConfigurationError);
    expect(() => job(Tick, () => {}, { recurring: [options] })).toThrow("Bad schedule for 'tick'");
  });
});

describe('misfire', () => {
  test("'runOnce' runs one job for all that was missed since a new schedule's first slot", async () => {
    await boot([{ cron: YEARLY }]);
    await dueSince(newYear(-3));

    expect(await boot([{ cron: YEARLY }])).toEqual([newYear(-3)]);
    expect(await stored()).toMatchObject({ nextRunAt: newYear(1), lastRunAt: newYear(-3) });
  });

  test("'skip' goes straight to the next future occurrence", async () => {
    await boot([{ cron: YEARLY, misfire: 'skip' }]);
    await dueSince(newYear(-3));

    expect(await boot([{ cron: YEARLY, misfire: 'skip' }])).toEqual([]);
    expect(await stored()).toMatchObject({ nextRunAt: newYear(1), lastRunAt: undefined });
  });

  test.each([
    ["the schedule's", { misfireThreshold: '2000d' }, {}],
    ["the worker's", {}, { misfireThreshold: '2000d' }],
  ] as const)('within %s threshold each occurrence is merely late', async (_, own, options) => {
    const recurring = [{ cron: YEARLY, misfire: 'skip' as const, ...own }];
    await boot(recurring);
    await dueSince(newYear(-2));

    expect(await boot(recurring, options)).toEqual([newYear(-2), newYear(-1), newYear(0)]);
  });

  test('a daily schedule fires once on each day of a clock change', async () => {
    const recurring = [{ cron: '30 2 29-31 3,10 *', timeZone: 'Europe/Rome', misfireThreshold: '36000d' as const }];
    await boot(recurring);
    await dueSince(new Date('2021-10-30T00:30Z'));

    const ran = (await boot(recurring)).map((at) => at.toISOString().slice(0, 16));

    expect(ran.slice(0, 3)).toEqual(['2021-10-30T00:30', '2021-10-31T00:30', '2022-03-29T00:30']);
    expect(ran.filter((at) => at.startsWith('2024-03-31'))).toEqual(['2024-03-31T01:30']);
  });

  test('skipIfUnfinished skips an occurrence while the last job is unfinished', async () => {
    const recurring = [{ cron: YEARLY, skipIfUnfinished: true }];
    const handlers = [job(Tick, (_, context) => context.snooze('1h'), { recurring })];
    const fire = async () => (await dueSince(newYear(-1)), t.host({ handlers, consumers }).drain());
    await boot(recurring);

    await fire();
    await fire();
    expect(await t.count('message')).toBe(1);
    expect((await stored()).nextRunAt).toEqual(newYear(1));

    await jobs().cancel((await stored()).lastJobId!);
    await fire();
    expect(await t.count('message')).toBe(2);
  });
});

describe('stored state', () => {
  test('a restart neither rewinds a schedule nor enables it', async () => {
    await boot([{ cron: YEARLY }]);
    await dueSince(newYear(5));
    await jobs().disableRecurring('tick');

    await boot([{ cron: YEARLY }]);

    expect(await stored()).toMatchObject({ enabled: false, nextRunAt: newYear(5) });
  });

  test('a changed cron or zone is adopted', async () => {
    await boot([{ cron: YEARLY }]);
    await boot([{ cron: '0 0 1 7 *', timeZone: 'Asia/Tokyo' }]);

    const [nextRunAt] = nextOccurrences('0 0 1 7 *', { timeZone: 'Asia/Tokyo' });
    expect(await stored()).toMatchObject({ cron: '0 0 1 7 *', timeZone: 'Asia/Tokyo', nextRunAt });
  });

  test("onScheduleChange: 'keep' keeps the stored one, set on the schedule or on the worker", async () => {
    await boot([{ cron: YEARLY }]);
    await boot([{ cron: '0 0 1 7 *', onScheduleChange: 'keep' }]);
    await boot([{ cron: '0 0 1 8 *' }], { onScheduleChange: 'keep' });

    expect(await stored()).toMatchObject({ cron: YEARLY, nextRunAt: newYear(1) });
  });

  test('a removed declaration lies dormant, and a host that still declares it fires it', async () => {
    await boot([{ cron: YEARLY }]);
    await dueSince(newYear(-1));

    expect(await boot([])).toEqual([]);
    expect(await stored()).toMatchObject({ enabled: true, nextRunAt: newYear(-1) });
    expect(await boot([{ cron: YEARLY }])).toEqual([newYear(-1)]);
  });

  test('a stored schedule with a misspelt zone is reported, and the others run', async () => {
    for (const id of ['bad', 'good']) await jobs().upsertRecurring(Tick, { id, cron: YEARLY });
    await t.dataSource.query(`UPDATE ${t.table('schedule')} SET time_zone = 'Europe/Roma' WHERE id = 'bad'`);
    await dueSince(newYear(-1));
    const host = t.host({ handlers: [job(Tick, () => {})], consumers });

    await host.drain();

    expect(host.logs).toEqual([expect.stringMatching(/'bad'.*Europe\/Roma/)]);
    expect(host.events.filter(({ type }) => type === 'scheduleFired')).toMatchObject([{ scheduleId: 'good' }]);
    expect(await t.count('message', `state = 'Succeeded'`)).toBe(1);
  });
});

describe('several hosts', () => {
  test('share out more due schedules than fit a batch, one job for each', async () => {
    await t.dataSource.transaction(async (tx) => {
      const inTransaction = t.host().jobs(tx);
      for (let i = 0; i < 250; i++)
        await inTransaction.upsertRecurring(Tick, { id: `s${i}`, cron: YEARLY, tenantId: i });
    });
    await dueSince(newYear(-1));

    await Promise.all([boot([]), boot([]), boot([])]);

    const sql = `SELECT count(*) AS jobs, count(DISTINCT tenant_id) AS tenants FROM ${t.table('message')}`;
    expect(Object.values((await t.dataSource.query(sql))[0]).map(Number)).toEqual([250, 250]);
  });

  test('write exactly one job for each occurrence, while their processes are killed one by one', async () => {
    const workers = [1, 2, 3].map(() => startChild(t, DOOMED_WORKER, { lease: '30s' }, { SCHEDULE: '1' }));
    await Promise.all(workers.map((worker) => worker.says('started')));
    while (workers.length > 0) {
      for (const { said } of workers) said.length = 0;
      const winner = await until(() => workers.find(({ said }) => said.includes('scheduleFired')));
      await workers.splice(workers.indexOf(winner), 1)[0]!.kill();
    }
    const { lastRunAt } = await stored();
    const successor = await t.worker([
      job(Tick, () => {}, { recurring: [{ cron: '* * * * * *', misfireThreshold: '1h' }] }),
    ]);
    await until(async () => (await stored()).lastRunAt! > lastRunAt!);
    await successor.stop();

    const rows = await t.dataSource.query(`SELECT scheduled_at FROM ${t.table('body')} ORDER BY scheduled_at`);
    const instants: number[] = rows.map((row: { scheduled_at: Date }) => +row.scheduled_at);
    expect(instants.length).toBeGreaterThanOrEqual(4);
    expect(instants).toEqual(instants.map((_, index) => instants[0]! + index * 1000));
  }, 120_000);
});

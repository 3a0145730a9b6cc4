import type { NewSchedule } from '../../lib/jobs/schedule-store';
import { testLocking } from '../support/sql-server';
import { HOUR, idsOf, newMessage, settlement, useStore } from '../support/store';

const kit = useStore();
const PAST = Date.UTC(2020, 0, 1, 2, 3, 4, 5);
const FUTURE = Date.UTC(2100, 0);

function schedule(fields: Partial<NewSchedule> = {}): NewSchedule {
  return {
    ...{ id: 'x', jobType: 'a', stream: 's', priority: 0, retry: null, params: null, tenantId: null },
    ...{ cron: '0 2 * * *', timeZone: 'UTC', misfire: 'skip', misfireThreshold: null },
    ...{ skipIfUnfinished: false, declared: false, nextRunAt: PAST },
    ...fields,
  };
}
const upsert = (fields: Partial<NewSchedule> = {}, keepTiming = false) =>
  kit.schedules.upsert('autocommit', schedule(fields), keepTiming);
const list = (query = {}) => kit.schedules.list('autocommit', query);
const read = async () => (await list({ id: 'x' }))[0]!;
const due = (query = {}) =>
  kit.dueSchedules({ jobTypes: ['a', 'b'], declaredIds: [], excludedIds: [], limit: 10, ...query });
const slot = () => newMessage({ availableAt: new Date(PAST).toISOString() });

test('a schedule is read back as it was written', async () => {
  const fields = { priority: -3, retry: '{"maxAttempts":2}', params: '"\\u0000é"', tenantId: 't', declared: true };
  const more = { misfireThreshold: 1000 * HOUR, skipIfUnfinished: true };
  await upsert({ ...fields, ...more });
  expect(await read()).toEqual({
    ...schedule({ ...fields, ...more }),
    ...{ enabled: true, revision: expect.any(String), lastRunAt: null, lastJobId: null },
  });
});

test('an upsert keeps the next run, the switch and the declaration, and takes the rest', async () => {
  await upsert({ declared: true });
  await kit.schedules.disable('autocommit', 'x');
  const { revision } = await read();
  await upsert({ nextRunAt: FUTURE, params: '2' });
  expect(await read()).toMatchObject({ nextRunAt: PAST, enabled: false, declared: true, params: '2' });
  expect((await read()).revision).not.toBe(revision);
});

test.each([{ cron: '0 3 * * *' }, { timeZone: 'Europe/Rome' }])(
  'a change to %j moves the next run, unless the timing is kept',
  async (change) => {
    await upsert();
    await upsert({ ...change, nextRunAt: FUTURE }, true);
    expect(await read()).toMatchObject(schedule());
    await upsert({ ...change, nextRunAt: FUTURE });
    expect(await read()).toMatchObject({ ...change, nextRunAt: FUTURE });
  },
);

test('racing upserts of a new id all succeed', async () => {
  await Promise.all(Array.from({ length: 8 }, () => upsert()));
  expect(await list()).toHaveLength(1);
});

test('an upsert follows its transaction', async () => {
  const transaction = await kit.begin();
  await kit.schedules.upsert(transaction, schedule(), false);
  expect(await kit.schedules.list(transaction, {})).toHaveLength(1);
  await transaction.rollback();
  expect(await list()).toEqual([]);
});

test('enabling moves the next run only if the schedule was disabled', async () => {
  await upsert();
  await kit.schedules.enable('autocommit', 'x', FUTURE);
  expect(await read()).toMatchObject({ nextRunAt: PAST });
  await kit.schedules.disable('autocommit', 'x');
  await kit.schedules.enable('autocommit', 'x', FUTURE);
  expect(await read()).toMatchObject({ nextRunAt: FUTURE, enabled: true });
});

test.each(['enable', 'disable', 'remove'] as const)('%s tells whether the id exists', async (change) => {
  await upsert();
  expect(await kit.schedules[change]('autocommit', 'X', FUTURE)).toBe(false);
  expect(await kit.schedules[change]('autocommit', 'x', FUTURE)).toBe(true);
  expect(await list()).toHaveLength(change === 'remove' ? 0 : 1);
});

test('the list is filtered, and paged in binary order', async () => {
  for (const fields of [{ id: 'a' }, { id: 'B', tenantId: 't' }, { id: '_', jobType: 'b' }]) await upsert(fields);
  expect(idsOf(await list())).toEqual(['B', '_', 'a']);
  expect(idsOf(await list({ after: 'B', limit: 1 }))).toEqual(['_']);
  expect(idsOf(await list({ jobType: 'a' }))).toEqual(['B', 'a']);
  expect(idsOf(await list({ tenantId: 't' }))).toEqual(['B']);
});

test('only the enabled, due schedules that a worker asks for are due, the longest overdue first', async () => {
  for (const fields of [
    { id: 'late', nextRunAt: PAST + 1 },
    { id: 'declared', declared: true, jobType: 'b' },
    { id: 'undeclared', declared: true },
    { id: 'future', nextRunAt: FUTURE },
    { id: 'foreign', jobType: 'c' },
    { id: 'excluded' },
    { id: 'disabled' },
  ]) {
    await upsert(fields);
  }
  await kit.schedules.disable('autocommit', 'disabled');
  const query = { declaredIds: ['declared'], excludedIds: ['excluded'] };
  const before = await kit.schedules.now('autocommit');
  const found = await due(query);
  expect(idsOf(found)).toEqual(['declared', 'late']);
  expect(found[0]!.now).toBeGreaterThanOrEqual(before);
  expect(idsOf(await due({ ...query, limit: 1 }))).toEqual(['declared']);
});

test('of racing advances one wins, and only its jobs are written', async () => {
  await upsert();
  const { revision } = await read();
  const advances = [1, 2, 3].map(() => ({ id: 'x', revision, nextRunAt: FUTURE, jobs: [slot(), slot()] }));
  const results = await Promise.all(advances.map((advance) => kit.advanceSchedules([advance])));
  expect(results.flat()).toEqual(['x']);
  const { jobs } = advances[results.findIndex((ids) => ids.length > 0)]!;
  expect(idsOf(await kit.take())).toEqual(idsOf(jobs));
  expect(await read()).toMatchObject({ nextRunAt: FUTURE, lastRunAt: PAST, lastJobId: jobs[1]!.id });
});

testLocking('an advance skips a schedule that a caller has locked', async () => {
  await upsert();
  const { revision } = await read();
  await kit.schedules.disable(await kit.begin(), 'x');
  expect(await kit.advanceSchedules([{ id: 'x', revision, nextRunAt: FUTURE, jobs: [slot()] }])).toEqual([]);
  expect(await kit.take()).toEqual([]);
});

test('the last run outlives an advance with no jobs, and shows as unfinished until it is settled', async () => {
  await upsert();
  for (const jobs of [[slot()], []]) {
    await kit.advanceSchedules([{ id: 'x', revision: (await read()).revision, nextRunAt: PAST + 1, jobs }]);
  }
  expect(await due()).toMatchObject([{ lastJobUnfinished: true, lastRunAt: PAST }]);
  await kit.worker.settle([settlement((await kit.take())[0]!)]);
  expect(await due()).toMatchObject([{ lastJobUnfinished: false }]);
});

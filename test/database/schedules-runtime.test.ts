import { defineJob, job, nextOccurrences, ValidationError } from 'typeorm-outbox';
import { z } from 'zod';
import { timestamp } from '../support/database';
import { gate, useHarness } from '../support/harness';
import { openTransaction } from './fixtures/open-transaction';
import { testLocking } from '../support/sql-server';

const t = useHarness();
const jobs = () => t.host().jobs('autocommit');
const Digest = defineJob('digest', { schema: z.object({ size: z.number() }), priority: 3 });
const yearly = { cron: '0 0 1 1 *', params: { size: 1 } };
const makeDue = () =>
  t.dataSource.query(`UPDATE ${t.table('schedule')} SET next_run_at = '${timestamp(new Date('2020-01-01'))}'`);
const drain = () => t.host({ handlers: [job(Digest, () => {})], consumers: { default: {} } }).drain();

test('a schedule made at run time fires with its tenant and parameters', async () => {
  const ran = gate<unknown>();
  await t.worker([job(Digest, (params, { tenantId }) => ran.open({ params, tenantId }))]);

  await jobs().upsertRecurring(Digest, { id: 'digest:7', cron: '* * * * * *', tenantId: 7, params: { size: 5 } });

  expect(await ran.opened).toEqual({ params: { size: 5 }, tenantId: '7' });
});

test('an upsert keeps the next run unless the timing changes', async () => {
  await jobs().upsertRecurring(Digest, yearly);
  await makeDue();

  await jobs().upsertRecurring(Digest, { ...yearly, params: { size: 2 } });
  const kept = { id: 'digest', declared: false, params: { size: 2 }, nextRunAt: new Date('2020-01-01') };
  expect(await jobs().listRecurring()).toMatchObject([kept]);

  await jobs().upsertRecurring(Digest, { ...yearly, cron: '0 0 1 7 *' });
  expect(await jobs().listRecurring()).toMatchObject([{ nextRunAt: nextOccurrences('0 0 1 7 *')[0] }]);
});

test('a disabled schedule is silent, and does not make up for it once enabled', async () => {
  await jobs().upsertRecurring(Digest, yearly);
  await makeDue();

  expect(await jobs().disableRecurring('digest')).toBe(true);
  await jobs().upsertRecurring(Digest, yearly);
  await drain();
  expect(await jobs().enableRecurring('digest')).toBe(true);
  await drain();

  expect(await t.count('message')).toBe(0);
  expect(await jobs().listRecurring()).toMatchObject([{ enabled: true, nextRunAt: nextOccurrences(yearly.cron)[0] }]);
});

test('enabling a schedule that is enabled loses no occurrence', async () => {
  await jobs().upsertRecurring(Digest, yearly);
  await makeDue();

  await jobs().enableRecurring('digest');
  await drain();

  expect(await t.count('message')).toBe(1);
});

test('run now writes one job and leaves the schedule alone, and remove leaves that job', async () => {
  await jobs().upsertRecurring(Digest, { ...yearly, tenantId: 'acme' });
  const before = await jobs().listRecurring();

  const id = await jobs().runRecurringNow('digest');
  expect(await jobs().listRecurring()).toEqual(before);
  expect(await jobs().removeRecurring('digest')).toBe(true);
  await drain();

  expect(await jobs().listRecurring()).toEqual([]);
  expect(await t.get(id!)).toMatchObject({ state: 'Succeeded', payload: { size: 1 }, tenantId: 'acme', priority: 3 });
});

test('each action says so if there is no such schedule', async () => {
  const actions = ['disableRecurring', 'enableRecurring', 'removeRecurring', 'runRecurringNow'] as const;
  expect(await Promise.all(actions.map((action) => jobs()[action]('none')))).toEqual([false, false, false, undefined]);
});

test('the list is filtered and paged by id', async () => {
  for (const id of ['b', 'a', 'B']) await jobs().upsertRecurring(Digest, { ...yearly, id, tenantId: id.toLowerCase() });
  await jobs().upsertRecurring(defineJob('other'), { cron: '@daily' });
  const ids = async (filter: object) => (await jobs().listRecurring(filter)).map(({ id }) => id);

  expect(await ids({ jobType: 'digest' })).toEqual(['B', 'a', 'b']);
  expect(await ids({ tenantId: 'b' })).toEqual(['B', 'b']);
  expect(await ids({ after: 'a', limit: 1 })).toEqual(['b']);
});

testLocking(
  "a change is undone with the caller's transaction, and while that is open the other schedules fire",
  async () => {
    for (const id of ['held', 'free']) await jobs().upsertRecurring(Digest, { ...yearly, id });
    await makeDue();
    const tx = await openTransaction(t);
    await tx.jobs.disableRecurring('held');
    await tx.jobs.upsertRecurring(Digest, { ...yearly, id: 'new' });

    await drain();
    expect(await t.count('message')).toBe(1);
    await tx.rollback();
    await drain();

    expect(await t.count('message')).toBe(2);
    expect(await t.count('schedule')).toBe(2);
  },
);

test.each([
  [{ cron: '*/90 * * * *' }, 'step 90'],
  [{ timeZone: 'Mars/Olympus' }, 'Unknown time zone'],
  [{ params: { size: 'big' } }, 'size'],
  [{ id: '' }, 'must not be empty'],
  [{ misfire: 'never' }, 'misfire'],
])('upsertRecurring refuses %j before any SQL', async (bad, reason) => {
  const tx = await openTransaction(t);

  const refused = tx.jobs.upsertRecurring(Digest, { ...yearly, ...bad } as never);

  await expect(refused).rejects.toThrow(ValidationError);
  await expect(refused).rejects.toThrow(reason);
  expect(tx.wasUsed()).toBe(false);
});

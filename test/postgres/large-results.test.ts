import { defineJob, job } from 'typeorm-outbox';
import { z } from 'zod';
import { gate, until, useHarness } from '../support/harness';

const harness = useHarness();
const Export = defineJob('export', { schema: z.number(), result: z.string() });
const schedule = (lengths: number[]) =>
  harness
    .host()
    .jobs('autocommit')
    .scheduleMany(
      Export,
      lengths.map((params) => ({ params })),
    );

test('large results that are ready together are not written together', async () => {
  const all = gate();
  let started = 0;
  const together = job(Export, async (length) => {
    if (++started === 5) all.open();
    await all.opened;
    return 'x'.repeat(length);
  });
  await schedule(Array(5).fill(9_000_000));
  await harness.worker([together], { maxPayloadBytes: 10_000_000 });
  await until(async () => (await harness.count('job_result')) === 5);
  const transactions = await harness.dataSource.query(`SELECT DISTINCT xmin::text FROM ${harness.table('job_result')}`);
  expect(transactions).toHaveLength(5);
});

test('a result that the server keeps refusing fails its own job, and no other', async () => {
  const results = harness.table('job_result');
  await harness.dataSource.query(`ALTER TABLE ${results} ADD CONSTRAINT short CHECK (length(result::text) < 100)`);
  harness.onCleanup(() => harness.dataSource.query(`ALTER TABLE ${results} DROP CONSTRAINT short`));
  const [refused, stored] = await schedule([1000, 1]);
  const worker = await harness.worker([job(Export, (length) => 'x'.repeat(length))]);
  expect((await harness.reaches(refused!, 'Failed')).error!.message).toMatch(/^The result cannot be stored.*"short"/);
  await harness.reaches(stored!, 'Succeeded');
  await until(() => worker.status()!.settleError === undefined);
});

test('a result waits, and its job is not failed, while a grant is missing', async () => {
  const { dataSource, table } = harness;
  await dataSource.query(`
    CREATE FUNCTION ${table('deny')}() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE insufficient_privilege; END';
    CREATE TRIGGER deny BEFORE INSERT ON ${table('job_result')} EXECUTE FUNCTION ${table('deny')}()`);
  const worker = await harness.worker([job(Export, (length) => 'x'.repeat(length))]);
  const [id] = await schedule([1]);
  const refusals = () => worker.events.filter((event) => event.type === 'error' && event.operation.includes('results'));
  // That is more than it takes for a result to be given up when its value is refused.
  await until(() => refusals().length >= 13).finally(() => dataSource.query(`DROP FUNCTION ${table('deny')} CASCADE`));
  expect(await harness.reaches(id!, 'Succeeded')).toMatchObject({ attempts: 1 });
});

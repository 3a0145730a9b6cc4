import { defineJob, job } from 'typeorm-outbox';
import { useHarness } from '../support/harness';

const harness = useHarness();
const Export = defineJob('export');

test('a job whose stored continuation is damaged is settled without it', async () => {
  const id = await harness.host().jobs('autocommit').schedule(Export, undefined);
  await harness.dataSource.query(`UPDATE ${harness.table('body')} SET extras = '{"next":{"type":"archive"}}'`);
  await harness.worker([job(Export, () => undefined)]);
  await harness.reaches(id, 'Succeeded');
  expect(await harness.count('message')).toBe(1);
});

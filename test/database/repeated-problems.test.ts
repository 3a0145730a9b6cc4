import { defineJob, job } from 'typeorm-outbox';
import { useHarness } from '../support/harness';

const harness = useHarness();
const Report = defineJob('report');

test.each([
  [3, 3],
  [25, 10],
])('of %i different problems of one operation, %i are logged in a minute', async (count, logged) => {
  const host = harness.host({ consumers: { default: {} }, handlers: [job(Report, () => {})] });
  for (let n = 0; n < count; n++)
    await host.jobs('autocommit').upsertRecurring(Report, { id: `s${n}`, cron: '@daily' });
  await harness.dataSource.query(`UPDATE ${harness.table('schedule')} SET cron = 'bad', next_run_at = '2020-01-01'`);
  // Each drain starts a new worker, which meets the same problems again.
  await host.drain();
  await host.drain();
  expect(host.events.filter(({ type }) => type === 'error')).toHaveLength(2 * count);
  expect({ lines: host.logs.length, distinctLines: new Set(host.logs).size }).toEqual({
    lines: logged,
    distinctLines: logged,
  });
});

import { defineJob, job } from 'typeorm-outbox';
import { until, useHarness } from '../support/harness';
import { startProxy } from '../support/proxy';

const t = useHarness();
const Ship = defineJob('ship');

/** Starts a worker whose DataSource has `replication`, and refuses its connections until mysql2 has given up. */
async function outlastOutage(options: { restoreNodeTimeout?: number }) {
  const proxy = await startProxy();
  t.onCleanup(() => proxy.close());
  const dataSource = await t.connect({ replication: { master: { url: proxy.url }, slaves: [], ...options } });
  const worker = await t.worker([job(Ship, () => {}, { transactional: true })], { dataSource });
  const warnings = [...worker.logs];
  proxy.refuse();
  proxy.cut();
  for (let n = 0; n < 8; n++) await dataSource.query('DO 0').catch(() => undefined);
  proxy.heal();
  return { worker, warnings };
}

test('without restoreNodeTimeout start() warns, and after an outage the errors name the cause', async () => {
  const { worker, warnings } = await outlastOutage({});
  expect(warnings).toEqual([expect.stringContaining('restoreNodeTimeout')]);
  await expect(worker.jobs('autocommit').schedule(Ship)).rejects.toThrow(/dropped the primary.*restoreNodeTimeout/);
  const claimError = () => worker.status()!.consumers[0]!.claimError?.message ?? '';
  await until(() => /DataSource/.test(claimError()));
  expect(claimError()).toMatch(/dropped the primary.*restoreNodeTimeout/);
});

test('with restoreNodeTimeout there is no warning, and the worker goes on after an outage', async () => {
  const { warnings } = await outlastOutage({ restoreNodeTimeout: 100 });
  expect(warnings).toEqual([]);
  await t.reaches(await t.host().jobs('autocommit').schedule(Ship), 'Succeeded');
});

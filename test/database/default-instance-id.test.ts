// Containers on their host's network have one host name, and each runs Node as process 1.
import path from 'node:path';
import { defineJob } from 'typeorm-outbox';
import { startChild } from '../support/child';
import { until, useHarness } from '../support/harness';

const harness = useHarness();
const startContainer = () =>
  startChild(harness, path.join(__dirname, 'fixtures', 'container-worker.ts'), { lease: '20s' });
const scheduleHang = () => harness.host().jobs('autocommit').schedule(defineJob('hang'));

test('a worker leaves alone the claims of a live one with the same default id', async () => {
  const id = await scheduleHang();
  await startContainer().says('running');

  const second = startContainer();
  await second.says('started');
  // Its first heartbeat after the start comes later than the moment at which it takes back claims.
  await until(async () => {
    const workers = await harness.host().admin.instances();
    return workers.length === 2 && workers.every(({ seenAt, startedAt }) => +seenAt > +startedAt + 4000);
  });

  expect(second.said).toEqual(['started']);
  expect(await harness.get(id)).toMatchObject({ state: 'InProgress', attempts: 1 });
});

test("a restart under the default id takes back a crashed worker's claims without waiting for their lease", async () => {
  const id = await scheduleHang();
  const first = startContainer();
  await first.says('running');
  await first.kill();
  const [{ lease_until: leaseEnd }] = await harness.dataSource.query(
    `SELECT lease_until FROM ${harness.table('pending')}`,
  );

  await startContainer().says('running');

  const [{ failed_at: takenBackAt }] = await harness.dataSource.query(
    `SELECT failed_at FROM ${harness.table('attempt_error')} WHERE message_id = '${id}'`,
  );
  expect(+takenBackAt).toBeLessThan(+leaseEnd);
});

import { defineJob } from 'typeorm-outbox';
import { until } from '../support/harness';
import { newMessage, useStore } from '../support/store';

const kit = useStore();

test('a due schedule and its last job are read at one moment, so an unfinished job is never missed', async () => {
  const { dataSource, table, schema, host } = kit.harness;
  await host().jobs('autocommit').upsertRecurring(defineJob('a'), { cron: '@daily', skipIfUnfinished: true });
  await dataSource.query(`UPDATE ${table('schedule')} SET next_run_at = '2020-01-01'`);
  // A clock that waits for a lock stops the read after its statement has begun.
  const lock = `pg_advisory_xact_lock(hashtext('${schema}'))`;
  await dataSource.query(
    `CREATE OR REPLACE FUNCTION ${table('now')}() RETURNS timestamptz LANGUAGE sql
     AS $$ SELECT ${lock}; SELECT clock_timestamp() $$`,
  );
  const otherWorker = await kit.begin();
  const [id] = await kit.store.enqueue(otherWorker, [newMessage()]);
  await otherWorker.runner.query(`UPDATE ${table('schedule')} SET last_job_id = $1`, [id]);
  const read = () => kit.dueSchedules({ jobTypes: ['a'], declaredIds: [], excludedIds: [], limit: 1 });

  const during = read();
  const waiting = `SELECT FROM pg_stat_activity WHERE wait_event = 'advisory' AND query LIKE $1`;
  await until(async () => (await dataSource.query(waiting, [`%${schema}%due_schedules%`])).length > 0);
  await otherWorker.commit();

  expect(await during).toMatchObject([{ lastJobId: null, lastJobUnfinished: false }]);
  expect(await read()).toMatchObject([{ lastJobId: id, lastJobUnfinished: true }]);
});

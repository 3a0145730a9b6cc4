import { defineJob, defineMessage, handler, job } from 'typeorm-outbox';
import { openTransaction } from '../database/fixtures/open-transaction';
import { until, useHarness } from '../support/harness';
import { recordingClient, STATEMENT } from '../support/postgres-statements';

const t = useHarness();
const queue = () => t.host().queue('autocommit');
const Step = defineMessage<number>('step');

/** What one statement reads of a table, counted by the server. Whatever it writes is rolled back. */
async function reads(table: string, sql: string, values?: unknown[]) {
  const tx = await openTransaction(t);
  const stats = `SELECT seq_scan::int AS "tableScans", idx_scan::int AS "indexScans",
    (seq_tup_read + idx_tup_fetch)::int AS rows FROM pg_stat_xact_user_tables WHERE relid = '${t.table(table)}'::regclass`;
  const [before] = await tx.query(stats);
  const result = await tx.query(sql, values);
  const [after] = await tx.query(stats);
  await tx.rollback();
  const since = (name: string) => after[name] - before[name];
  return { result, tableScans: since('tableScans'), indexScans: since('indexScans'), rows: since('rows') };
}

test('10,000 schedules cost an idle worker one indexed query a poll', async () => {
  const Digest = defineJob('digest');
  await t.dataSource.query(
    `INSERT INTO ${t.table('schedule')} (id, revision, next_run_at, declared, skip_if_unfinished, priority, misfire,
       cron, time_zone, job_type, stream)
     SELECT n, gen_random_uuid(), now() + n * interval '1 hour', false, false, 0, 'runOnce', '@daily', 'UTC', 'digest',
       'default' FROM generate_series(1, 10000) n`,
  );
  const { Client, sent } = recordingClient();
  const dataSource = await t.connect({ extra: { Client } });
  const ofSchedules = () => sent.filter(({ text }) => /\.(due_)?schedules?\b/.test(text));

  await t.worker([job(Digest, () => {})], { dataSource, pollInterval: '1h' });
  await until(() => ofSchedules().length > 0);
  await t.reaches(await t.host({ dataSource }).jobs('autocommit').schedule(Digest), 'Succeeded');

  expect(ofSchedules()).toMatchObject([{ text: expect.stringContaining(STATEMENT.findDueSchedules) }]);
  const { text, values } = ofSchedules()[0]!;
  const cost = await reads('schedule', text, values);
  expect(cost).toEqual({ result: [], tableScans: 0, indexScans: 1, rows: 0 });
});

test('a claim reads none of the messages that wait behind a key', async () => {
  await queue().enqueueMany(
    Step,
    Array.from({ length: 5000 }, (_, payload) => ({ payload, orderingKey: 'long' })),
  );
  await queue().enqueue(Step, 0, { orderingKey: 'short' });
  await queue().enqueue(Step, 0);

  const claim = `${t.table('claim_messages')}('default', '{step}', '{9}', 9, 9, gen_random_uuid(), 'me', 1000, 1000, NULL, NULL)`;
  const { result, rows } = await reads('pending', `SELECT id FROM ${claim} WHERE id IS NOT NULL`);

  expect(result).toHaveLength(3);
  expect(rows).toBeLessThan(50);
});

test('a message with no key costs one statement, and no advisory lock, nudge or position', async () => {
  const { Client, sent } = recordingClient();
  const dataSource = await t.connect({ extra: { Client } });
  const tx = await openTransaction(t, undefined, dataSource);
  const position = `SELECT last_value, is_called FROM ${t.table('position')}`;
  const before = await t.dataSource.query(position);
  await tx.queue.enqueue(Step, 1);
  sent.length = 0;

  await tx.queue.enqueue(Step, 2);

  expect(sent.filter(({ text }) => !text.includes('pg_notify'))).toHaveLength(1);
  expect(await tx.query(`SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()`)).toEqual([]);
  await tx.commit();
  await t.host({ handlers: [handler(Step, () => {})], consumers: { default: {} } }).drain();
  expect(await t.dataSource.query(position)).toEqual(before);
});

describe('under REPEATABLE READ', () => {
  test('a twin that committed after the snapshot raises a serialization failure', async () => {
    const tx = await openTransaction(t, 'REPEATABLE READ');
    await tx.query('SELECT 1');
    await queue().enqueue(Step, 1, { key: 'k' });

    await expect(tx.queue.enqueue(Step, 2, { key: 'k' })).rejects.toMatchObject({ code: '40001' });
  });

  test('an ordering key raises none, and is served although the snapshot is old', async () => {
    await t.worker([handler(Step, () => {})]);
    const tx = await openTransaction(t, 'REPEATABLE READ');
    await tx.query('SELECT 1');
    await t.reaches(await queue().enqueue(Step, 1, { orderingKey: 'k' }), 'Succeeded');

    const id = await tx.queue.enqueue(Step, 2, { orderingKey: 'k' });
    await tx.commit();

    expect(await t.reaches(id, 'Succeeded')).toMatchObject({ attempts: 1 });
  });
});

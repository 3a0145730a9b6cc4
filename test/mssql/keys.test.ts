import { defineMessage, handler } from 'typeorm-outbox';
import { until, useHarness } from '../support/harness';
import { callSql } from '../support/sql-interface';
import { onBabelfish } from '../support/sql-server';

const harness = useHarness();
const Report = defineMessage<string>('report');
const queue = () => harness.host().queue('autocommit');

const WAITING = onBabelfish
  ? `SELECT 1 AS one FROM pg_catalog.pg_stat_activity WHERE wait_event_type = 'Lock' OR query LIKE '%sp_getapplock%' AND state = 'active' AND pid <> @@SPID`
  : 'SELECT 1 AS one FROM sys.dm_exec_requests WHERE blocking_session_id > 0';

test("a key that is sent from SQL waits for JavaScript's open transaction, and merges into its message", async () => {
  const runner = harness.dataSource.createQueryRunner();
  await runner.startTransaction();
  harness.onCleanup(() => runner.isTransactionActive && runner.rollbackTransaction());
  const id = await harness.host().queue(runner.manager).enqueue(Report, 'p', { key: 'k' });

  const sent = callSql(harness.dataSource, harness.table('send'), { type: 'report', payload: '"p"', key: 'k' });
  await until(async () => (await harness.dataSource.query(WAITING)).length > 0);
  await runner.commitTransaction();
  expect(await sent).toBe(id);
});

test('the messages of one enqueueMany run in its order, whatever their keys', async () => {
  const items = ['c', undefined, 'b', 'a'].map((key, n) => ({ payload: String(n), key }));
  await queue().enqueueMany(Report, items);
  const ran: string[] = [];
  const handlers = [handler(Report, ({ payload }) => void ran.push(payload))];
  await harness.host({ consumers: { default: { maxConcurrentHandlers: 1 } }, handlers }).drain();
  expect(ran).toEqual(['0', '1', '2', '3']);
});

test.each([
  ['a', 'a', 1],
  [null, null, 1],
  ['a', 'A', 0],
  ['a', 'a ', 0],
  ['a', null, 0],
  [null, 'a', 0],
])('a replace of the group %j by %j leaves %i messages filed', async (first, second, filed) => {
  const send = (group: string | null) =>
    callSql(harness.dataSource, harness.table('send'), {
      type: 'report',
      payload: '"p"',
      key: 'k',
      on_conflict: 'replace',
      group_key: group,
    });
  await send(first);
  await harness.dataSource.query(`UPDATE ${harness.table('pending')} SET group_id = id`);
  await send(second);
  expect(await harness.count('pending', 'group_id IS NOT NULL')).toBe(filed);
});

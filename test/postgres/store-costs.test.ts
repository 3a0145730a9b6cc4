import { randomUUID } from 'node:crypto';
import { sweepCancelRequests } from '../../lib/storage/cancel';
import { abandon, recoverOwn } from '../../lib/storage/recover';
import { transactionOn } from '../../lib/typeorm/open-transaction';
import { ERROR, HOUR, idsOf, settlement, useStore } from '../support/store';
import { explainStatements } from './fixtures/explained';

// The statements that every database shares are held to their indexes by what the server says that they read.
const kit = useStore();
const { table } = kit.harness;
const sql = (text: string) => kit.harness.dataSource.query(text);
const ROWS = 30_000;
const TABLES = ['pending', 'body', 'outcome', 'attempt_error', 'schedule'];
const onTables = (verb: string) => sql(`${verb} ${TABLES.map(table).join(', ')}`);
const many = (count: number, fields = {}) => Array.from({ length: count }, () => fields);

const delay = (count: number) =>
  sql(`INSERT INTO ${table('pending')} (id, stream, type, priority, available_at)
    SELECT gen_random_uuid(), 's', 'a', 0, now() + interval '1 day' FROM generate_series(1, ${count})`);

const finish = (count: number) =>
  sql(`INSERT INTO ${table('outcome')} (id, finished_at, attempts, state, stream, type)
    SELECT gen_random_uuid(), now() - interval '1 hour' - n * interval '1 second', 1, 'Failed', 's', 'a'
    FROM generate_series(1, ${count}) n`);

beforeEach(() => onTables('TRUNCATE'));

test('abandon and recoverOwn find their claims with no statement that reads the whole backlog', async () => {
  await delay(ROWS);
  const { costOf } = await explainStatements(kit);
  const ids = await kit.add(...many(20).map(() => ({ id: randomUUID() })));
  const [abandoned] = await kit.take({ limit: 10 });
  await kit.take();

  const costs = [
    await costOf(() => abandon(kit.worker.connections, abandoned!.token)),
    await costOf(() => recoverOwn(kit.worker.connections, 'one')),
  ];

  expect(Math.max(...costs.flat().map(({ rows }) => rows))).toBeLessThanOrEqual(ROWS / 3);
  const again = await kit.take();
  expect(idsOf(again).sort()).toEqual(ids.sort());
  expect(again.filter(({ attempts }) => attempts === 1)).toHaveLength(10);
});

test('with vacuum held back, a late batch of a purge costs no more than an early one', async () => {
  await finish(ROWS);
  const report = kit.harness.dataSource.createQueryRunner();
  kit.harness.onCleanup(() => report.rollbackTransaction().then(() => report.release()));
  await report.startTransaction('REPEATABLE READ');
  await report.query('SELECT 1');
  const { costOf } = await explainStatements(kit);
  const purge = async (limit: number) => expect(await kit.purge('s', 0, limit)).toBe(limit);
  const buffers = async () => (await costOf(() => purge(10))).reduce((sum, cost) => sum + cost.buffers, 0);

  await purge(10);
  const early = await buffers();
  for (let batch = 0; batch < 5; batch++) await purge(ROWS / 6);

  expect(await buffers()).toBeLessThan(2 * early);
});

test('a purge comes back for what was locked when it passed', async () => {
  await finish(4);
  const operator = await kit.begin();
  await operator.runner.query(`SELECT FROM ${table('outcome')} ORDER BY finished_at LIMIT 1 FOR UPDATE`);
  expect([await kit.purge('s', 0, 2), await kit.purge('s', 0, 2)]).toEqual([2, 1]);
  await operator.rollback();
  expect(await kit.purge('s', 0, 2)).toBe(1);
});

test('a storm of failures takes as many statements as a few', async () => {
  const { costOf } = await explainStatements(kit);
  const statements = async (count: number) => {
    await kit.add(...many(count).map((_, n) => ({ orderingKey: `${count} ${n}` })));
    const claims = await kit.take({ limit: count });
    const ends = claims.map((c, n) => settlement(c, { state: n % 2 ? 'Failed' : 'New', error: ERROR, delay: HOUR }));
    return (await costOf(() => kit.worker.settle(ends))).length;
  };
  const few = await statements(2);
  expect(await statements(150)).toBe(few);
  expect(await kit.harness.count('attempt_error')).toBe(152);
});

describe('each shared statement reads only its own rows', () => {
  async function crowd() {
    await Promise.all([delay(ROWS / 3), finish(ROWS / 3)]);
    await sql(`INSERT INTO ${table('body')} (id, created_at, scheduled_at, priority, content_length, type, stream)
        SELECT id, now(), now(), 0, 0, type, stream FROM ${table('outcome')};
      INSERT INTO ${table('attempt_error')} (message_id, failed_at, attempt, name, message)
        SELECT id, now(), 1, 'E', 'm' FROM ${table('outcome')};
      INSERT INTO ${table('schedule')} (id, revision, next_run_at, declared, skip_if_unfinished, priority, misfire, cron,
          time_zone, job_type, stream, last_job_id)
        SELECT n, gen_random_uuid(), now() + (n - 5) * interval '1 hour', false, false, 0, 'skip', '@daily', 'UTC', 'a',
          's', gen_random_uuid() FROM generate_series(1, ${ROWS / 3}) n`);
  }

  test.each<[string, () => Promise<unknown>]>([
    ['the statistics of empty tables', () => onTables('ANALYZE').then(crowd)],
    ['the statistics of full tables', () => crowd().then(() => onTables('ANALYZE'))],
    [
      'the statistics of drained tables, which have pages but no rows',
      async () => {
        await crowd();
        for (const name of TABLES) await sql(`DELETE FROM ${table(name)}`);
        await onTables('ANALYZE').then(crowd);
      },
    ],
  ])('with %s', async (_, prepare) => {
    await prepare();
    const { costOf, dataSource } = await explainStatements(kit);
    const { worker, store } = kit;
    const { writes } = kit.admin;
    const ids = await kit.add(...many(20));
    const claims = await kit.take({ limit: 10 });
    const inCaller = (call: (session: Parameters<typeof worker.settle>[1] & object) => Promise<unknown>) =>
      dataSource.transaction(({ queryRunner }) => call(transactionOn(queryRunner!)));

    const costs = await costOf(async () => {
      await worker.charge(claims[0]!);
      await worker.readContents([ids[0]!]);
      await worker.dropKey(ids[19]!);
      for (const n of [0, 19]) await inCaller((session) => store.cancel(session, ids[n]!));
      await worker.cancelRequests();
      await sweepCancelRequests(worker.connections);
      await inCaller((session) => worker.settle([settlement(claims[1]!, { state: 'Failed', error: ERROR })], session));
      await worker.settle(
        claims.map((c, n) => settlement(c, { state: n % 2 ? 'Failed' : 'New', error: ERROR, delay: HOUR })),
      );
      await writes.runNow(ids);
      await writes.retry(ids, ['Failed']);
      await writes.cancel(ids, ['New', 'InProgress', 'Failed']);
      await writes.delete(ids, ['New', 'Cancelled']);
      await kit.purge('s', 0, 10);
      const due = await kit.dueSchedules({ jobTypes: ['a'], declaredIds: [], excludedIds: [], limit: 10 });
      expect(await kit.advanceSchedules(due.map((schedule) => ({ ...schedule, jobs: [] })))).toHaveLength(5);
      await inCaller((session) => kit.schedules.upsert(session, due[0]!, false));
    });

    expect(costs.filter(({ rows }) => rows > 200)).toEqual([]);
  });
});

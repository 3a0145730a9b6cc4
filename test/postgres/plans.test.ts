import { randomUUID } from 'node:crypto';
import type { QueryRunner } from 'typeorm';
import { useHarness } from '../support/harness';

// The hot statements are held to their indexes by what they read, which PostgreSQL counts for each transaction.
const harness = useHarness();
const fn = (name: string) => harness.table(name);
const ROWS = 20_000;
const BATCH = 10;
/** A few reads for each message of a batch, and far below any scan. */
const FEW = 40 * BATCH;
let runner: QueryRunner;

async function reads(): Promise<number> {
  const [{ n }] = await runner.query(
    `SELECT sum(pg_stat_get_xact_tuples_returned(c.oid) + pg_stat_get_xact_tuples_fetched(c.oid)) AS n
     FROM pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace WHERE s.nspname = $1`,
    [harness.schema],
  );
  return Number(n);
}

async function measured(sql: string, parameters: unknown[]) {
  await runner.startTransaction();
  const before = await reads();
  const rows = await runner.query(sql, parameters);
  const read = (await reads()) - before;
  await runner.commitTransaction();
  return { rows, read };
}

/** Enqueues a batch and takes it through every hot statement. Resolves with the rows that each one read. */
async function cycle(options: { key?: boolean; ordered?: boolean; types?: string[] } = {}) {
  const ids = Array.from({ length: BATCH }, () => randomUUID());
  const each = <T>(value: T) => ids.map(() => value);
  const enqueue = await measured(
    `SELECT * FROM ${fn('enqueue_many')}($1, '{a}', '{s}', '{0}', NULL, $2, $3, $4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, $5, $6, NULL, NULL)`,
    [ids, each('2020-01-01T00:00:00Z'), each(1), each('1'), options.ordered ? ids : null, options.key ? ids : null],
  );
  const token = randomUUID();
  const { types = ['a', 'b'] } = options;
  const claim = await measured(
    `SELECT id FROM ${fn('claim_messages')}('s', $4, $1, $2, 3, $3, 'me', 60000, 1000, NULL, NULL) WHERE id IS NOT NULL`,
    [types.map(() => BATCH), BATCH, token, types],
  );
  const claimed: string[] = claim.rows.map(({ id }: { id: string }) => id);
  expect(claimed).toHaveLength(BATCH);
  const heartbeat = await measured(`SELECT ${fn('heartbeat')}($1, 'me', '{}', 60000, $2, $3)`, [
    '00000000-0000-4000-8000-000000000000',
    claimed,
    each(token),
  ]);
  const nudge = await measured(`SELECT ${fn('nudge_keys')}('{s,s}', $1)`, [['hot', ids[0]]]);
  const acknowledge = await measured(`SELECT ${fn('acknowledge')}($1, $2, NULL)`, [claimed, each(token)]);
  const idempotency = await measured(`SELECT ${fn('take_idempotency_key')}($1, 'a', $2, 1000, 'acme')`, [token, token]);
  const statements = { enqueue, claim, heartbeat, nudge, acknowledge, idempotency };
  return Object.entries(statements).map(([name, { read }]) => ({ name, read }));
}

async function fill(values: string, columns = '') {
  await harness.dataSource.query(
    `WITH waiting AS (
       INSERT INTO ${harness.table('pending')} (id, stream, type, priority, available_at${columns})
       SELECT gen_random_uuid(), ${values} FROM generate_series(1, ${ROWS}) i RETURNING *)
     INSERT INTO ${harness.table('body')} (id, created_at, scheduled_at, priority, content_length, type, stream, payload)
     SELECT id, now(), available_at, priority, 1, type, stream, '1' FROM waiting`,
  );
}

const finish = (stream: string) =>
  harness.dataSource.query(
    `INSERT INTO ${harness.table('outcome')} (id, finished_at, attempts, state, stream, type)
     SELECT gen_random_uuid(), now() - interval '1 hour', 1, 'Succeeded', $1, 'a' FROM generate_series(1, ${ROWS})`,
    [stream],
  );

const onTables = (verb: string) =>
  harness.dataSource.query(
    `${verb} ${['pending', 'body', 'outcome', 'nudge', 'idempotency_key'].map(harness.table).join(', ')}`,
  );

const CROWDS: Record<string, () => Promise<unknown>> = {
  'a backlog': () => fill(`'s', 'a', 0, now() - interval '1 hour'`),
  'delayed rows of higher priority': () => fill(`'s', 'a', 1 + i % 3, now() + interval '1 day'`),
  'rows of an unhandled type': () => fill(`'s', 'other', 5, '2019-01-01'`),
  'rows of another stream': () => fill(`'other', 'a', 5, '2019-01-01'`),
  'rows parked on one key': () => fill(`'s', 'a', 0, '2019-01-01', 'hot', true, i`, ', ordering_key, parked, position'),
  'delayed keyed rows': () => fill(`'s', 'a', 0, now() + interval '1 day', 'k' || i`, ', key'),
  'idempotency keys of both forms': () =>
    harness.dataSource.query(
      `INSERT INTO ${harness.table('idempotency_key')} (id, message_id, expires_at, is_scoped)
       SELECT gen_random_uuid(), gen_random_uuid(), now() + interval '1 day', i % 2 = 0 OR NULL FROM generate_series(1, ${ROWS}) i`,
    ),
  'finished rows': () => finish('s'),
};

beforeEach(async () => {
  // A vacuum would keep the last test's rows for any older transaction in the database.
  await onTables('TRUNCATE');
  await onTables('ANALYZE');
  // A new connection, whose functions have no cached plans yet.
  runner = (await harness.connect({ poolSize: 1 })).createQueryRunner();
});

async function expectFewReads() {
  for (const options of [{}, { key: true }, { ordered: true }, { types: [...'abcdefghi'] }]) {
    const counts = await cycle(options);
    expect(counts.find(({ name }) => name === 'claim')!.read).toBeGreaterThanOrEqual(BATCH);
    expect(counts.filter(({ read }) => read > FEW)).toEqual([]);
  }
}

describe.each(Object.keys(CROWDS))('beside %s, the hot statements read only their own rows', (crowd) => {
  test('with plans made while the tables were empty', async () => {
    await expectFewReads();
    await CROWDS[crowd]!();
    await expectFewReads();
  });

  test('with plans made on the full tables', async () => {
    await CROWDS[crowd]!();
    await onTables('ANALYZE');
    await expectFewReads();
  });

  test('with statistics of drained tables, which have pages but no rows', async () => {
    await CROWDS['rows of another stream']!();
    await finish('other');
    for (const name of ['pending', 'body', 'outcome']) await runner.query(`DELETE FROM ${harness.table(name)}`);
    await onTables('ANALYZE');
    await CROWDS[crowd]!();
    await expectFewReads();
  });
});

test('messages with no key take no advisory lock and leave no nudge', async () => {
  const ids = [randomUUID()];
  await runner.startTransaction();
  await runner.query(
    `SELECT * FROM ${fn('enqueue_many')}($1, '{a}', '{s}', '{0}', NULL, NULL, '{1}', '{1}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)`,
    [ids],
  );
  expect(await runner.query(`SELECT 1 FROM ${harness.table('nudge')}`)).toEqual([]);
  await runner.query(
    `SELECT * FROM ${fn('claim_messages')}('s', '{a}', '{1}', 1, 1, $1, 'me', 60000, 1000, NULL, NULL)`,
    ids,
  );
  expect(await runner.query(`SELECT ${fn('acknowledge')}($1, $1, NULL) AS lost`, [ids])).toEqual([{ lost: [] }]);
  expect(await runner.query(`SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()`)).toEqual(
    [],
  );
  await runner.commitTransaction();
});

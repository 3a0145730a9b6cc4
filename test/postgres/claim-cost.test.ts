import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import type { QueryRunner } from 'typeorm';
import { useHarness } from '../support/harness';

// These call the function that workers claim with, and count the pages that it reads.
const harness = useHarness();
const pending = () => harness.table('pending');
const typesOf = (count: number) => Array.from({ length: count }, (_, n) => `t${n}`);
const PAST = `timestamptz '2020-01-01'`;
const FUTURE = `now() + interval '1 day'`;
let runner: QueryRunner;

const claimSql = () =>
  `SELECT * FROM ${harness.table('claim_messages')}('s', $1, $2, $3, $3, $4, 'me', 60000, 1000, $5, NULL)`;

interface Request {
  types: string[];
  limit: number;
  limits?: number[];
  cursor?: string;
}

const parametersOf = ({ types, limit, limits = types.map(() => limit), cursor }: Request) => [
  ...[types, limits, limit, randomUUID(), cursor ?? null],
];

async function claim(request: Request) {
  const [summary, ...rows] = await runner.query(claimSql(), parametersOf(request));
  return { ...JSON.parse(summary.payload), ids: rows.map(({ id }) => id) as string[] };
}

/** The first claims of a connection also read the catalog, so this is the least of three. */
async function pagesOf(request: Request, found = request.limit) {
  const pages: number[] = [];
  for (let turn = 0; turn < 3; turn++) {
    const [row] = await runner.query(`EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) ${claimSql()}`, parametersOf(request));
    const { Plan: plan } = row['QUERY PLAN'][0];
    expect(plan['Actual Rows']).toBe(1 + found);
    pages.push(plan['Shared Hit Blocks'] + plan['Shared Read Blocks']);
  }
  return Math.min(...pages);
}

/** Adds messages whose type, priority and due time are expressions of their number `i`. */
async function fill(count: number, type: string, priority: string, due: string): Promise<string[]> {
  const rows = await runner.query(
    `WITH waiting AS (
       INSERT INTO ${pending()} (id, stream, type, priority, available_at)
       SELECT gen_random_uuid(), 's', ${type}, ${priority}, ${due} FROM generate_series(1, ${count}) i RETURNING *)
     INSERT INTO ${harness.table('body')} (id, created_at, scheduled_at, priority, content_length, type, stream, payload)
     SELECT id, now(), available_at, priority, 1, type, stream, '1' FROM waiting RETURNING id`,
  );
  return rows.map(({ id }) => id);
}

const inTurn = `${PAST} + i * interval '1 second'`;
const empty = () => runner.query(`TRUNCATE ${pending()}, ${harness.table('body')}`);

beforeEach(async () => {
  runner = (await harness.connect({ poolSize: 1 })).createQueryRunner();
  await empty();
});

test('behind 50,000 delayed messages, each with its own priority, a claim reads an index about once', async () => {
  await fill(50_000, `'t0'`, 'i', FUTURE);
  await fill(30, `'t0'`, '0', inTurn);
  const [{ pages }] = await runner.query(`SELECT (pg_relation_size($1) / 8192)::integer AS pages`, [
    `${harness.schema}.pending_claim`,
  ]);
  expect(pages).toBeLessThan(500);
  for (const types of [1, 300]) expect(await pagesOf({ types: typesOf(types), limit: 5 })).toBeLessThan(2 * pages);
});

test('a few long lanes of delayed messages are stepped over, not scanned', async () => {
  await fill(30_000, `'t0'`, '1 + i % 10', FUTURE);
  for (const types of [1, 300]) expect(await pagesOf({ types: typesOf(types), limit: 5 }, 0)).toBeLessThan(150);
});

test.each([1, 5, 100])('with 300 types, a claim of %i reads under three times the pages of one type', async (limit) => {
  await fill(9000, `'t0'`, '0', inTurn);
  const ofOne = await pagesOf({ types: typesOf(1), limit });
  expect(await pagesOf({ types: typesOf(300), limit })).toBeLessThan(3 * ofOne);
  await empty();
  await fill(9000, `'t' || i % 300`, '0', inTurn);
  expect(await pagesOf({ types: typesOf(300), limit })).toBeLessThan(3 * ofOne);
});

describe('a claim of many types', () => {
  const types = typesOf(10);

  test('does not walk a backlog that it cannot take', async () => {
    await fill(20_000, `'other'`, '0', PAST);
    await fill(15, `'t' || i % 10`, '0', inTurn);
    expect(await pagesOf({ types, limit: 5 })).toBeLessThan(400);
  });

  test('starts at its cursor, unless a type that it passed over is asked for', async () => {
    const [other] = await fill(1, `'other'`, '0', PAST);
    const ids = await fill(3, `'t' || i`, '0', inTurn);
    const { cursor } = await claim({ types, limit: 1 });
    const [behind] = await fill(1, `'t0'`, '0', `${PAST} - interval '1 day'`);
    expect((await claim({ types, limit: 1, cursor })).ids).toEqual([ids[1]]);
    expect((await claim({ types: [...types, 'other'], limit: 2, cursor })).ids).toEqual([behind, other]);
  });

  test('by racing workers gives each message to one of them', async () => {
    const ids = await fill(600, `'t' || i % 10`, 'i % 2', inTurn);
    const drain = async () => {
      const taken: string[] = [];
      for (let isFull = true; isFull;) {
        const [, ...rows] = await harness.dataSource.query(claimSql(), parametersOf({ types, limit: 7 }));
        taken.push(...rows.map(({ id }) => id));
        isFull = rows.length === 7;
      }
      return taken;
    };
    expect((await Promise.all([1, 2, 3, 4].map(drain))).flat().sort()).toEqual(ids.sort());
  });

  test('reports an overdue keyed message that a caller keeps locked', async () => {
    const [locked, free] = await fill(2, `'t1'`, '0', inTurn);
    await runner.query(`UPDATE ${pending()} SET key = id`);
    await harness.dataSource.transaction(async (caller) => {
      await caller.query(`SELECT FROM ${pending()} WHERE id = $1 FOR UPDATE`, [locked]);
      expect(await claim({ types, limit: 5 })).toMatchObject({ ids: [free], contended: [locked] });
    });
  });
});

test('claims take what a plain sort would, whatever the types, limits, priorities and locks', async () => {
  const message = fc.record({
    // Types from 12 on are never asked for.
    type: fc.oneof(fc.nat(13), fc.nat(2), fc.constant(13)),
    priority: fc.oneof(fc.constant(0), fc.integer({ min: -9, max: 9 })),
    due: fc.nat(30),
    state: fc.constantFrom('due', 'due', 'due', 'expired', 'delayed', 'running', 'locked'),
  });
  const limitsOf = (length: number) =>
    fc.array(fc.constantFrom(1, 2, 40, 40), { minLength: length, maxLength: length });
  const limits = fc.constantFrom(1, 3, 9, 12, 12).chain(limitsOf);
  const messages = fc.array(message, { maxLength: 400, size: 'max' });

  const property = fc.asyncProperty(messages, limits, fc.integer({ min: 1, max: 40 }), async (all, limits, limit) => {
    await runner.query(`DELETE FROM ${pending()}`);
    const rows = all.map((row, n) => ({ ...row, id: `00000000-0000-4000-8000-${String(n).padStart(12, '0')}` }));
    await runner.query(
      `INSERT INTO ${pending()} (id, stream, type, priority, available_at, token, lease_until, owner)
       SELECT id, 's', 't' || type, priority, CASE state WHEN 'delayed' THEN ${FUTURE} ELSE ${PAST} + due * interval '1s' END,
         CASE WHEN state IN ('expired', 'running') THEN id END,
         CASE state WHEN 'expired' THEN ${PAST} WHEN 'running' THEN ${FUTURE} END, state
       FROM json_to_recordset($1) AS r(id uuid, type integer, priority integer, due integer, state text)`,
      [JSON.stringify(rows)],
    );
    const left = new Set(
      rows
        .filter(({ state }) => state === 'due' || state === 'expired')
        .sort((a, b) => b.priority - a.priority || a.due - b.due),
    );
    const hasLocks = limit % 2 === 0;
    if (!hasLocks) await runner.query(`DELETE FROM ${pending()} WHERE owner = 'locked'`);

    await harness.dataSource.transaction(async (caller) => {
      await caller.query(`SELECT FROM ${pending()} WHERE owner = 'locked' FOR UPDATE`);
      for (let turn = 0, cursor; turn < 3; turn++) {
        const room = [...limits];
        const sorted = [...left].filter(({ type }) => room[type]-- > 0).slice(0, limit);
        const claimed = await claim({ types: typesOf(limits.length), limits, limit, cursor });
        const taken = claimed.ids.map((id) => rows.find((row) => row.id === id));
        // In place of a locked row, a claim may take the next of the same type and priority.
        if (hasLocks) expect(taken.map(({ priority }) => priority)).toEqual(sorted.map(({ priority }) => priority));
        else expect(taken).toEqual(sorted);
        limits.forEach((most, n) => expect(taken.filter(({ type }) => type === n).length).toBeLessThanOrEqual(most));
        for (const row of taken) expect(left.delete(row)).toBe(true);
        cursor = claimed.cursor;
      }
    });
  });
  await fc.assert(property, { seed: 20, numRuns: 80 });
});

test('a claim that makes a head finds it behind its cursor', async () => {
  await fill(2, `'t0'`, '0', inTurn);
  const { cursor } = await claim({ types: ['t0'], limit: 1 });
  const [head] = await fill(1, `'t0'`, '0', PAST);
  await runner.query(`UPDATE ${pending()} SET parked = true, ordering_key = 'k', position = 1 WHERE id = $1`, [head]);
  await runner.query(`INSERT INTO ${harness.table('nudge')} (stream, ordering_key) VALUES ('s', 'k')`);
  expect((await claim({ types: ['t0'], limit: 1, cursor })).ids).toEqual([head]);
});

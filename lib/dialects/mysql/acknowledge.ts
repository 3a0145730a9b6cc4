import type { ClaimRef } from '../../storage/records';
import { slices } from '../../support/batch-queue';
import type { MysqlTransaction } from './transaction';
import { MAX_LIST } from './locks';
import { list, NOW, type MysqlSql } from './sql';
import { nudgeNextSql, type Line } from './writes';

/** Locks the rows of these claims that are still held. */
export async function lockClaims<More>(
  transaction: MysqlTransaction,
  sql: MysqlSql,
  claims: readonly ClaimRef[],
  columns: string,
  suffix = '',
): Promise<(ClaimRef & More)[]> {
  const sorted = [...claims].sort((a, b) => (a.id < b.id ? -1 : 1));
  const results = await transaction.send(
    slices(sorted, MAX_LIST).map(
      (some) => `SELECT t.id, t.token${columns} FROM ${sql.byKey('pending')}
        WHERE t.id IN ${list(some.map(({ id }) => id))} AND t.token IN ${list([...new Set(some.map(({ token }) => token))])}
        FOR UPDATE${suffix}`,
    ),
  );
  const asked = new Set(claims.map(nameOf));
  return results.flatMap(({ rows }) => rows as (ClaimRef & More)[]).filter((row) => asked.has(nameOf(row)));
}

export function nameOf({ id, token }: ClaimRef): string {
  return id + token;
}

/** Marks claims Succeeded in bulk. The next claim gives their ordering keys a new head. */
export async function acknowledge(
  transaction: MysqlTransaction,
  sql: MysqlSql,
  claims: readonly ClaimRef[],
): Promise<number[]> {
  const held = await lockClaims<Line>(transaction, sql, claims, ', t.stream, t.ordering_key AS orderingKey');
  const statements = slices([...new Set(held.map(({ id }) => id))], MAX_LIST).flatMap((ids) => {
    const rows = `FROM ${sql.byKey('pending')} WHERE t.id IN ${list(ids)} AND ${sql.seeks('pending')}`;
    return [
      `INSERT INTO ${sql.name('outcome')} (id, finished_at, attempts, state, stream, type)
       SELECT t.id, ${NOW}, t.attempts, 'Succeeded', t.stream, t.type ${rows}`,
      `DELETE t ${rows}`,
    ];
  });
  await transaction.write([
    ...statements,
    ...nudgeNextSql(
      sql,
      held.filter(({ orderingKey }) => orderingKey !== null),
    ),
  ]);
  const done = new Set(held.map(nameOf));
  return claims.flatMap((claim, n) => (done.has(nameOf(claim)) ? [] : n));
}

import type { ClaimRef } from '../../storage/records';
import { slices } from '../../support/batch-queue';
import { compare } from '../../support/text';
import { MAX_LIST } from './locks';
import { nudgeNextSql, type OrderingKey } from './nudges';
import { list, NOW, type MysqlSql } from './sql';
import type { MysqlTransaction } from './transaction';

/**
 * Locks the rows of those claims whose token still matches. `columns` adds to the select list, and `suffix` to FOR
 * UPDATE.
 */
export async function lockClaims<More>(
  transaction: MysqlTransaction,
  sql: MysqlSql,
  claims: readonly ClaimRef[],
  columns: string,
  suffix = '',
): Promise<(ClaimRef & More)[]> {
  const sorted = [...claims].sort((a, b) => compare(a.id, b.id));
  const results = await transaction.send(
    slices(sorted, MAX_LIST).map(
      (some) => `SELECT t.id, t.token${columns} FROM ${sql.byKey('pending')}
        WHERE t.id IN ${list(some.map(({ id }) => id))} AND t.token IN ${list([...new Set(some.map(({ token }) => token))])}
        FOR UPDATE${suffix}`,
    ),
  );
  const asked = new Set(claims.map(claimKey));
  return results.flatMap(({ rows }) => rows as (ClaimRef & More)[]).filter((row) => asked.has(claimKey(row)));
}

export function claimKey({ id, token }: ClaimRef): string {
  return id + token;
}

/**
 * Marks claims Succeeded in bulk, and resolves with the indexes of the lost ones. Their ordering keys are nudged, so
 * that the next claim gives each key a new head.
 */
export async function acknowledge(
  transaction: MysqlTransaction,
  sql: MysqlSql,
  claims: readonly ClaimRef[],
): Promise<number[]> {
  const held = await lockClaims<OrderingKey>(transaction, sql, claims, ', t.stream, t.ordering_key AS orderingKey');
  const statements = slices([...new Set(held.map(({ id }) => id))], MAX_LIST).flatMap((ids) => {
    const rows = `FROM ${sql.byKey('pending')} WHERE t.id IN ${list(ids)} AND ${sql.forceSeek('pending')}`;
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
  const done = new Set(held.map(claimKey));
  return claims.flatMap((claim, n) => (done.has(claimKey(claim)) ? [] : n));
}

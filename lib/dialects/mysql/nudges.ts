// Writes nudges, the rows that ask workers to give an ordering key a head. `ordering.ts` consumes them. MySQL has no
// sequences, so the auto-increment number of a nudge also gives ordered messages their positions.
import type { Row } from '../../storage/writes';
import { slices } from '../../support/batch-queue';
import { insertSql } from './insert';
import { integer, text, type MysqlSql } from './sql';
import type { MysqlTransaction } from './transaction';

/** A message's position is its nudge's number times this, plus its index among the messages written with that nudge. */
export const POSITIONS_PER_NUDGE = 1024;

/** For how many ordering keys one statement looks up the next message. */
const KEYS_PER_LOOKUP = 100;

export interface OrderingKey {
  readonly stream: string;
  readonly orderingKey: string;
  readonly priority?: number;
}

export function orderingKeyOf(row: Row): OrderingKey {
  return { stream: row.stream as string, orderingKey: row.ordering_key as string, priority: row.priority as number };
}

/** Each ordering key once, with the highest of its priorities. */
function distinct(keys: readonly OrderingKey[]): OrderingKey[] {
  const urgentLast = [...keys].sort((a, b) => (a.priority ?? 0) - (b.priority ?? 0));
  return [...new Map(urgentLast.map((key) => [`${key.stream}\n${key.orderingKey}`, key])).values()];
}

function nudgeSql(
  sql: MysqlSql,
  keys: readonly OrderingKey[],
  urgencyOf: (key: OrderingKey, n: number) => string,
): string[] {
  const rows = keys.map((key, n) => [urgencyOf(key, n), text(key.stream), text(key.orderingKey)]);
  return insertSql(sql.name('nudge'), ['urgency', 'stream', 'ordering_key'], rows);
}

/**
 * Asks workers to look at each of these ordering keys, with the priority of the key's next message. The priorities pass
 * through variables, since a query inside the INSERT would lock what it reads.
 */
export function nudgeNextSql(sql: MysqlSql, keys: readonly OrderingKey[]): string[] {
  const variable = (_: OrderingKey, n: number): string => `@outbox_urgency_${n}`;
  const urgencyOfNext = (key: OrderingKey): string => `COALESCE((
    SELECT p.urgency FROM ${sql.scan('pending', 'p')} FORCE INDEX (pending_order)
    WHERE p.ordering_key = ${text(key.orderingKey)} AND p.stream = ${text(key.stream)}
    ORDER BY p.parked, p.position LIMIT 1), 0)`;
  return slices(distinct(keys), KEYS_PER_LOOKUP).flatMap((some) => [
    `SELECT ${some.map(urgencyOfNext).join(', ')} INTO ${some.map(variable).join(', ')}`,
    ...nudgeSql(sql, some, variable),
  ]);
}

/**
 * Nudges these keys, and reserves {@link POSITIONS_PER_NUDGE} positions that come after all those given out before.
 * Resolves with the first of them.
 */
export async function reservePositions(
  transaction: MysqlTransaction,
  sql: MysqlSql,
  keys: readonly OrderingKey[],
): Promise<number> {
  const nudges = nudgeSql(sql, distinct(keys), ({ priority = 0 }) => integer(-priority));
  return (await transaction.send(nudges))[0]!.insertId * POSITIONS_PER_NUDGE;
}

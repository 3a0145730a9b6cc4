import { getLock } from './locks';
import { list, text, unionOf, type MysqlSql } from './sql';
import { query, type MysqlTransaction } from './transaction';

// An ordering key has at most one row that is not parked: its head. Only a claim makes a head, and only for a key that
// has a nudge, which is a row that asks workers to look at that key. A named lock on each key keeps two claims from
// making two heads.

const NUDGES_PER_CLAIM = 200;

/**
 * Must be sent after the commit of {@link takeNudges}, since named locks belong to the session and outlast a
 * transaction.
 */
export const RELEASE_KEY_LOCKS = 'DO RELEASE_ALL_LOCKS()';

interface Nudge {
  readonly position: number;
  readonly orderingKey: string;
}

export function findNudgesSql(sql: MysqlSql, stream: string): string {
  return `SELECT n.position, n.ordering_key AS orderingKey FROM ${sql.scan('nudge', 'n')} FORCE INDEX (nudge_of_stream)
    WHERE n.stream = ${text(stream)} ORDER BY n.urgency, n.position LIMIT ${NUDGES_PER_CLAIM}`;
}

/**
 * Gives each nudged key a head if it needs one. This never waits: if a key or its first message is locked, the key's
 * nudges stay for a later claim. Resolves with whether more nudges may be waiting.
 */
export async function takeNudges(
  transaction: MysqlTransaction,
  sql: MysqlSql,
  stream: string,
  found: unknown[],
): Promise<boolean> {
  const nudges = found as Nudge[];
  const all = [...new Set(nudges.map(({ orderingKey }) => orderingKey))];
  const lockCalls = all.map((key, n) => `${getLock(0, sql.schemaName, stream, key)} AS n${n}`);
  // The first messages are read in a second statement, so that its snapshot has all that was committed before the locks
  // were won.
  const [won, firsts] = await transaction.send([
    `SELECT ${lockCalls.join(', ')}`,
    unionOf(all.map((key, n) => firstSql(sql, stream, key, n))),
  ]);
  const served = new Set(all.filter((_, n) => (won!.rows[0] as Record<string, number>)[`n${n}`] === 1));
  const heads = (firsts!.rows as First[]).filter(
    ({ n, parked, blockers }) => served.has(all[n]!) && parked && !blockers,
  );

  if (heads.length > 0) {
    const rows = (some: readonly { id: string }[]): string =>
      `t.id IN ${list(some.map(({ id }) => id))} AND ${sql.forceSeek('pending')}`;
    const locked = await query<{ id: string }>(
      transaction,
      `SELECT t.id FROM ${sql.byKey('pending')} WHERE ${rows(heads)} FOR UPDATE SKIP LOCKED`,
    );
    const ids = new Set(locked.map(({ id }) => id));
    for (const { id, n } of heads) if (!ids.has(id)) served.delete(all[n]!);
    // The new head keeps its due time, and so its place among the stream's other messages.
    if (locked.length > 0)
      await transaction.write([`UPDATE ${sql.byKey('pending')} SET t.parked = 0 WHERE ${rows(locked)}`]);
  }
  // Only the holder of a key's lock deletes that key's nudges, so this DELETE waits for nobody.
  const positions = nudges.flatMap(({ position, orderingKey }) => (served.has(orderingKey) ? position : []));
  if (positions.length === 0) return false;
  await transaction.write([
    `DELETE t FROM ${sql.byKey('nudge')} WHERE t.position IN (${positions.join(', ')}) AND ${sql.forceSeek('nudge')}`,
  ]);
  return nudges.length === NUDGES_PER_CLAIM;
}

interface First {
  readonly n: number;
  readonly id: string;
  readonly parked: boolean;
  readonly blockers: number;
}

/**
 * A query for a key's first message, and for the Failed messages that block the key. Both tables are read in one
 * snapshot, because an operator's retry turns a blocking outcome into a head, and two reads could miss both.
 */
function firstSql(sql: MysqlSql, stream: string, key: string, n: number): string {
  return `SELECT ${n} AS n, p.id, p.parked, (
      SELECT COUNT(*) FROM ${sql.scan('outcome', 'o')} FORCE INDEX (outcome_blocking)
      WHERE o.blocks_key = ${text(key)} AND o.stream = ${text(stream)}) AS blockers
    FROM ${sql.scan('pending', 'p')} FORCE INDEX (pending_order)
    WHERE p.ordering_key = ${text(key)} AND p.stream = ${text(stream)} ORDER BY p.parked, p.position LIMIT 1`;
}

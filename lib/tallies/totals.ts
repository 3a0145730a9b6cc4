import type { MessageState } from '../contracts/message';
import type { Connection } from '../storage/connection';
import { COUNT, countOf, type Sql } from '../storage/sql';
import { ceilTo, countedUntil, DAY, finishedStreams, floorTo, MINUTE, outcomesIn, talliesIn } from './tallies';

export interface OutcomeCountRow {
  readonly stream: string;
  readonly type: string;
  readonly state: MessageState;
  readonly count: number;
  /** How many of these messages finished at or after `recentSince`. */
  readonly recent: number;
}

/** Counts the finished messages by stream, type and state. */
export async function outcomeCounts(connection: Connection, recentSince: number): Promise<OutcomeCountRow[]> {
  const counted = await countedUntil(connection);
  const rows: OutcomeCountRow[] = [];
  for (const stream of await finishedStreams(connection)) {
    const ofStream = await connection.select<Omit<OutcomeCountRow, 'stream'>>(
      (sql) => `SELECT x.type, x.state, sum(x.total) AS "count", sum(x.recent) AS recent
        FROM (${parts(sql, stream, counted.get(stream) ?? 0, recentSince).join('\nUNION ALL ')}) x
        GROUP BY x.type, x.state HAVING sum(x.total) > 0`,
    );
    for (const row of ofStream) rows.push({ ...row, stream });
  }
  return rows;
}

/**
 * The queries whose rows add up to a stream's total and recent counts. In order, they read: the messages after `until`
 * that have no tally yet, the whole days, the remaining minutes, the change rows, and the recent messages of the minute
 * in which `since` falls.
 */
function parts(sql: Sql, stream: string, until: number, since: number): string[] {
  const fresh = `SELECT o.type, o.state, ${COUNT} AS total, ${countOf(`o.finished_at >= ${sql.value('instant', since)}`)} AS recent
    ${outcomesIn(sql, stream, until || undefined)} GROUP BY o.type, o.state`;
  if (until === 0) return [fresh];
  const lastDay = floorTo(DAY, until);
  const firstMinute = Math.min(ceilTo(MINUTE, since), until);
  const from = (instant: number): string =>
    `CAST(CASE WHEN y.starts_at >= ${sql.value('instant', instant)} THEN y.amount ELSE 0 END AS float)`;
  const tallies = (total: string, recent: string): string => `SELECT y.type, y.state, ${total}, ${recent}`;
  return [
    fresh,
    `${tallies(from(0), '0')} ${talliesIn(sql, stream, ['day'], 0, lastDay)}`,
    `${tallies(from(lastDay), from(firstMinute))} ${talliesIn(sql, stream, ['minute'], Math.min(lastDay, firstMinute), until)}`,
    `${tallies(from(0), from(firstMinute))} ${talliesIn(sql, stream, ['change'], 0, until)}`,
    `SELECT o.type, o.state, 0, ${COUNT} ${outcomesIn(sql, stream, since, firstMinute)} GROUP BY o.type, o.state`,
  ];
}

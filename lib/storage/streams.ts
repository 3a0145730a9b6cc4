import type { Connection } from './connection';
import { isWaiting } from './locks';
import { flag, type Columns, type Sql } from './sql';

/** What a claim would find out about a stream. Batches and throttles read it, since they look before they claim. */
export interface StreamFlags {
  readonly isPaused: 0 | 1;
  /** Whether ordering keys wait for a claim to give them a head. */
  readonly hasNudges: 0 | 1;
}

/** The columns of {@link StreamFlags}. */
export function streamFlags(sql: Sql, stream: string): Columns {
  const name = sql.value('name', stream);
  const pause = `SELECT s.stream FROM ${sql.lookup('paused_stream', 's')} WHERE s.stream = ${name}`;
  const nudge = `SELECT n.position FROM ${sql.lookup('nudge', 'n', 'background')} WHERE n.stream = ${name}
    ORDER BY n.position ${sql.first(1)}`;
  return { isPaused: flag(`(${pause}) IS NOT NULL`), hasNudges: flag(`(${nudge}) IS NOT NULL`) };
}

/** A test that a claim could take the pending row `t`. */
export function isClaimable(sql: Sql): string {
  return `t.parked = '0' AND t.available_at <= ${sql.now} AND ${isWaiting(sql)}`;
}

export async function pausedStreams(connection: Connection): Promise<string[]> {
  const rows = await connection.select<{ stream: string }>(
    (sql) => `SELECT s.stream FROM ${sql.scan('paused_stream', 's')}`,
  );
  return rows.map(({ stream }) => stream);
}

import { v7 as uuidv7 } from 'uuid';
import type { Change } from '../lifecycle/change';
import type { Connection } from '../storage/connection';
import { allOf, COUNT, type Sql } from '../storage/sql';
import type { Write } from '../storage/writes';

// Tallies spare reports the reading of history. Workers count each minute of a stream once it is well past, so that no
// acknowledgement pays for it. What has finished since is read from `outcome`.

export const MINUTE = 60_000;
export const DAY = 86_400_000;

export type Grain = 'minute' | 'day' | 'change';

/** How many messages of one type and state have finished in the time that begins at `startsAt`. */
export interface Tally {
  readonly stream: string;
  readonly type: string;
  readonly state: string;
  readonly startsAt: number;
  readonly amount: number;
}

export function floorTo(grain: number, instant: number): number {
  return Math.floor(instant / grain) * grain;
}

export function ceilTo(grain: number, instant: number): number {
  return Math.ceil(instant / grain) * grain;
}

/** The start of the minute in which the outcome `o` has finished. */
export function minuteOf(sql: Sql): string {
  return `floor(${sql.wholeMillis('o.finished_at')} / ${MINUTE}) * ${MINUTE}`;
}

/** The FROM and WHERE of a stream's outcomes, as `o`. With no `from` or `to`, they are open at that end. */
export function outcomesIn(sql: Sql, stream: string, from?: number, to?: number): string {
  return `FROM ${sql.lookup('outcome', 'o', 'background')} WHERE ${allOf([
    `o.stream = ${sql.value('name', stream)}`,
    from !== undefined && `o.finished_at >= ${sql.value('instant', from)}`,
    to !== undefined && `o.finished_at < ${sql.value('instant', to)}`,
  ])}`;
}

/** The FROM and WHERE of a stream's tallies, as `y`. */
export function talliesIn(sql: Sql, stream: string, grains: readonly Grain[], from: number, to: number): string {
  return `FROM ${sql.lookup('tally', 'y', 'background')} WHERE y.stream = ${sql.value('name', stream)}
    AND y.grain IN ('${grains.join("', '")}')
    AND y.starts_at >= ${sql.value('instant', from)} AND y.starts_at < ${sql.value('instant', to)}`;
}

export function insertTally(grain: Grain, { stream, type, state, startsAt, amount }: Tally): Write {
  const row = { id: uuidv7(), starts_at: startsAt, amount, grain, stream, type, state };
  return { action: 'insert', table: 'tally', rows: [row] };
}

/** The streams that have finished messages. The index on the finish time starts with the stream, so this hops along it. */
export async function finishedStreams(connection: Connection): Promise<string[]> {
  const streams: string[] = [];
  for (;;) {
    const [next] = await connection.select<{ stream: string }>(
      (sql) => `SELECT o.stream FROM ${sql.scan('outcome', 'o', 'background')}
        WHERE o.stream > ${sql.value('name', streams.at(-1) ?? '')} ORDER BY o.stream ${sql.first(1)}`,
    );
    if (!next) return streams;
    streams.push(next.stream);
  }
}

/** For each stream that has tallies, the instant up to which they go. It only grows, so an earlier answer stays true. */
export async function countedUntil(connection: Connection): Promise<Map<string, number>> {
  const rows = await connection.select<{ stream: string; until: number }>(
    (sql) =>
      `SELECT c.stream, ${sql.millis('c.counted_until')} AS "until" FROM ${sql.scan('tally_cursor', 'c', 'candidates')}`,
  );
  return new Map(rows.map(({ stream, until }) => [stream, until]));
}

/**
 * The hook that takes a finished message out of the tallies when it is deleted, retried or cancelled. It only inserts rows
 * with negative amounts, so it waits for no other transaction.
 */
export async function uncount(connection: Connection, changes: readonly Change[]): Promise<Write[]> {
  const ids = changes.flatMap((change) => ('id' in change && removesOutcome(change) ? change.id : []));
  if (ids.length === 0) return [];
  const leaving = await connection.select<Tally>(
    (sql) => `SELECT x.stream, x.type, x.state, x.began AS "startsAt", -${COUNT} AS amount FROM (
        SELECT o.stream, o.type, o.state, ${minuteOf(sql)} AS began FROM ${sql.lookup('outcome', 'o')}
        WHERE ${sql.among('o.id', 'id', ids)}) x
      WHERE x.stream IN (SELECT c.stream FROM ${sql.scan('tally_cursor', 'c', 'candidates')})
      GROUP BY x.stream, x.type, x.state, x.began`,
  );
  return leaving.map((tally) => insertTally('change', tally));
}

function removesOutcome(change: Change): boolean {
  return change.kind === 'erase' ? change.isFinished : ['revive', 'cancelFinished'].includes(change.kind);
}

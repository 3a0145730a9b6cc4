import { v7 as uuidv7 } from 'uuid';
import type { Change } from '../lifecycle/change';
import type { Connection } from '../storage/connection';
import { allOf, COUNT, type Sql } from '../storage/sql';
import type { Write } from '../storage/writes';

// To count finished messages, a report would have to read all of `outcome`, which may be very large. So a worker stores
// the counts, called tallies, for each minute and each day of a stream. It counts a minute only once that is well past,
// so that no acknowledgement pays for counting. A stream's cursor says up to when it is counted, and reports read what
// has finished since from `outcome`.
//
// The invariant is that, before the cursor, a minute's tally plus its change rows equals its messages in `outcome`. A
// deletion by hand or a very late commit breaks that until the periodic check in `recount.ts` repairs it.
//
// For example, 40 messages failed at 10:03, and an operator retries 5 of them. The retry inserts a change row of -5, so
// reports show 35. The next check of that minute stores 35 as its tally, lowers the day's tally, and deletes the change
// row.

export const MINUTE = 60_000;
export const DAY = 86_400_000;

/** What a row of `tally` counts: a minute, a day, or a correction to a minute that has yet to be merged into both. */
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

/** The FROM and WHERE of a stream's outcomes, as `o`. Without `from` or `to`, the range of time is open at that end. */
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

/**
 * Lists the streams that have finished messages. The index on the finish time starts with the stream, so one seek for
 * each stream finds the next, and nothing is scanned.
 */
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

/**
 * For each stream that has tallies, the instant up to which it is counted. That instant never moves back, so an answer
 * stays usable after the cursor has moved on.
 */
export async function countedUntil(connection: Connection): Promise<Map<string, number>> {
  const rows = await connection.select<{ stream: string; until: number }>(
    (sql) =>
      `SELECT c.stream, ${sql.millis('c.counted_until')} AS "until" FROM ${sql.scan('tally_cursor', 'c', 'candidates')}`,
  );
  return new Map(rows.map(({ stream, until }) => [stream, until]));
}

/**
 * The hook that takes a finished message out of the tallies when it is deleted, retried or cancelled. The hook only
 * inserts change rows with negative amounts, so it waits for no other transaction.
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

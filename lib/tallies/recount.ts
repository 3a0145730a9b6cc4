// Keeps the tallies up to date; `tallies.ts` says what they are. Once a minute, one worker counts each stream's new
// minutes, and then checks a part of its older tallies against `outcome`. Both steps work in slices, each in a
// transaction of its own that also stores how far it got.
import { readClock } from '../storage/clock';
import type { Connection, Connections } from '../storage/connection';
import { COUNT, selectList } from '../storage/sql';
import { writeRows } from '../storage/write-rows';
import { NOW, remove, update, type Write } from '../storage/writes';
import {
  ceilTo,
  countedUntil,
  DAY,
  finishedStreams,
  floorTo,
  insertTally,
  MINUTE,
  minuteOf,
  outcomesIn,
  talliesIn,
  type Grain,
  type Tally,
} from './tallies';

export const UPDATE_EVERY_MS = MINUTE;

/**
 * A stream gets tallies once it has this many finished messages. Fewer are read as quickly as their tallies would be.
 */
const LEAST_TO_COUNT = 2000;
/**
 * A minute is counted only when it is this old. An event or a cancel takes its finish time when it is written, and its
 * transaction may commit much later.
 */
const COMMIT_GRACE_MS = 5 * MINUTE;
/** About this many messages are read in one transaction. */
const SLICE = 50_000;
/** Each update checks a part of a stream's tallies, so that all are checked within this many updates. */
const UPDATES_PER_CHECK = 30;

interface Cursor {
  readonly countedUntil: number;
  readonly checkedUntil: number;
}

interface StoredTally extends Tally {
  readonly id: string;
  readonly grain: Grain;
}

/** Brings the tallies of every stream up to date, unless another worker has just done so. It yields after each slice. */
export async function* updateTallies(connections: Connections): AsyncGenerator<void> {
  const connection = connections.in('autocommit');
  const streams = await finishedStreams(connection);
  const counted = await countedUntil(connection);
  for (const stream of streams.filter((name) => !counted.has(name))) {
    if ((await nthFinish(connection, stream, LEAST_TO_COUNT, 0)) === undefined) continue;
    // A removal writes a change row only if it sees the stream's cursor. So counting begins with the next update, by
    // when the removals that could not see the cursor are over.
    await connection.insertIfAbsent('tally_cursor', { stream, counted_until: 0, checked_until: 0, tended_at: NOW });
  }
  for (const stream of counted.keys()) yield* new TallyUpdater(connections, stream).update();
}

/**
 * Updates one stream's tallies. It writes only while it holds the lock on the stream's cursor, so the minutes and days
 * have one writer at a time.
 */
class TallyUpdater {
  constructor(
    private readonly connections: Connections,
    private readonly stream: string,
  ) {}

  async *update(): AsyncGenerator<void> {
    const total = await this.locked(
      (connection, cursor) => this.beginUpdate(connection, cursor),
      UPDATE_EVERY_MS * 0.9,
    );
    if (total === undefined) return;
    while (await this.locked((connection, cursor) => this.countNext(connection, cursor))) yield;
    for (let left = total / UPDATES_PER_CHECK; left >= 0; left -= SLICE) {
      yield;
      if (!(await this.locked((connection, cursor) => this.checkNext(connection, cursor)))) return;
    }
  }

  /**
   * Runs `work` in a transaction that holds the cursor. Resolves with undefined instead if another worker holds the
   * cursor, or has updated it within the last `idleFor` milliseconds.
   */
  private locked<T>(work: (connection: Connection, cursor: Cursor) => Promise<T>, idleFor = 0): Promise<T | undefined> {
    return this.connections.transaction(async (connection) => {
      const [cursor] = await connection.lock<Cursor>((sql) => ({
        table: 'tally_cursor',
        rows: [this.stream],
        where: `t.tended_at <= ${sql.value('fromNow', -idleFor)}`,
        columns: {
          countedUntil: sql.millis('t.counted_until'),
          checkedUntil: sql.millis('t.checked_until'),
          // This is read only for SQL Server, which detects a lost race by comparing the columns that were read. Every
          // update changes this column.
          updatedAt: sql.millis('t.tended_at'),
        },
        ifLocked: 'skip',
      }));
      return cursor && work(connection, cursor);
    });
  }

  /**
   * Marks the cursor as just updated, so that other workers skip the stream. Resolves with how many messages the
   * tallies count.
   */
  private async beginUpdate(connection: Connection, cursor: Cursor): Promise<number> {
    const { stream } = this;
    const [row] = await connection.select<{ total: number | null }>(
      (sql) =>
        `SELECT CAST(sum(y.amount) AS float) AS total ${talliesIn(sql, stream, ['day'], 0, cursor.countedUntil)}`,
    );
    await writeRows(connection, [update('tally_cursor', { stream, tended_at: NOW })]);
    return row!.total ?? 0;
  }

  /** Counts the next slice of minutes that have no tallies. Resolves with whether more is left to count. */
  private async countNext(connection: Connection, { countedUntil: from }: Cursor): Promise<boolean> {
    const last = floorTo(MINUTE, (await readClock(connection)) - COMMIT_GRACE_MS);
    if (from >= last) return false;
    const to = await this.sliceEnd(connection, from, last);
    const moved = update('tally_cursor', { stream: this.stream, counted_until: to, tended_at: NOW });
    await writeRows(connection, [...(await this.recount(connection, from, to)), moved]);
    return to < last;
  }

  /**
   * Checks the next slice of tallies, and recounts it if it has change rows or a wrong sum. The sum reveals what has
   * left no change row: a deletion by hand, or a late commit. While all is well, the check reads only an index.
   * Resolves with whether more is left to check.
   */
  private async checkNext(connection: Connection, { checkedUntil: from, countedUntil }: Cursor): Promise<boolean> {
    const { stream } = this;
    const to = await this.sliceEnd(connection, from, countedUntil);
    const [found] = await connection.select<{ messages: number; counted: number | null; changes: number }>(
      (sql) =>
        `SELECT ${selectList({
          messages: `(SELECT ${COUNT} ${outcomesIn(sql, stream, from, to)})`,
          counted: `(SELECT CAST(sum(y.amount) AS float) ${talliesIn(sql, stream, ['minute'], from, to)})`,
          changes: `(SELECT ${COUNT} ${talliesIn(sql, stream, ['change'], from, to)})`,
        })}`,
    );
    const isCorrect = found!.messages === (found!.counted ?? 0) && found!.changes === 0;
    const moved = update('tally_cursor', { stream, checked_until: to < countedUntil ? to : 0, tended_at: NOW });
    await writeRows(connection, [...(isCorrect ? [] : await this.recount(connection, from, to)), moved]);
    return to < countedUntil;
  }

  /** The end of the whole minute in which a slice that starts at `from` is full, or `last` if that is sooner. */
  private async sliceEnd(connection: Connection, from: number, last: number): Promise<number> {
    const nth = await nthFinish(connection, this.stream, SLICE, from, last);
    return nth === undefined ? last : Math.min(ceilTo(MINUTE, nth + 1), last);
  }

  /**
   * Gives the writes that correct the tallies of a range. Messages and change rows are read in one statement. So a
   * concurrent removal shows either in both or in neither, and in the second case its change row stays for a later
   * check.
   */
  private async recount(connection: Connection, from: number, to: number): Promise<Write[]> {
    const { stream } = this;
    const rows = await connection.select<Omit<StoredTally, 'stream' | 'id'> & { id: string | null }>((sql) => {
      const stored = `SELECT y.id, y.grain, y.type, y.state, ${sql.millis('y.starts_at')} AS "startsAt", CAST(y.amount AS float) AS amount`;
      return `${stored} ${talliesIn(sql, stream, ['minute', 'change'], from, to)}
        UNION ALL ${stored} ${talliesIn(sql, stream, ['day'], floorTo(DAY, from), to)}
        UNION ALL SELECT NULL, NULL, x.type, x.state, x.began, ${COUNT}
          FROM (SELECT o.type, o.state, ${minuteOf(sql)} AS began ${outcomesIn(sql, stream, from, to)}) x
          GROUP BY x.type, x.state, x.began`;
    });
    const all = rows.map((row) => ({ ...row, stream }));
    return corrections(
      all.filter(({ id }) => id === null),
      all.filter((row): row is StoredTally => row.id !== null),
    );
  }
}

/**
 * The writes that make the stored minutes equal to the counted `minutes`, adjust their days by the same amounts, and
 * delete the change rows.
 */
function corrections(minutes: readonly Tally[], stored: readonly StoredTally[]): Write[] {
  const sums = new Map<string, { grain: Grain; tally: Tally; id?: string; difference: number }>();
  const entryOf = (grain: Grain, tally: Tally): { tally: Tally; id?: string; difference: number } => {
    const startsAt = floorTo(grain === 'day' ? DAY : MINUTE, tally.startsAt);
    const key = `${grain} ${startsAt} ${tally.state} ${tally.type}`;
    if (!sums.has(key)) sums.set(key, { grain, tally: { ...tally, startsAt, amount: 0 }, difference: 0 });
    return sums.get(key)!;
  };
  const add = (tally: Tally, sign: number): void => {
    for (const grain of ['minute', 'day'] as const) entryOf(grain, tally).difference += sign * tally.amount;
  };
  const writes: Write[] = [];
  for (const tally of minutes) add(tally, 1);
  for (const row of stored) {
    if (row.grain === 'change') writes.push(remove('tally', { id: row.id }));
    else Object.assign(entryOf(row.grain, row), { tally: row, id: row.id });
    if (row.grain === 'minute') add(row, -1);
  }
  for (const { grain, tally, id, difference } of sums.values()) {
    const amount = tally.amount + difference;
    if (difference === 0) continue;
    if (id === undefined) writes.push(insertTally(grain, { ...tally, amount }));
    else writes.push(amount === 0 ? remove('tally', { id }) : update('tally', { id, amount }));
  }
  return writes;
}

/** When the stream's `n`th message in the range finished, or undefined if the range has fewer. */
async function nthFinish(
  connection: Connection,
  stream: string,
  n: number,
  from: number,
  to?: number,
): Promise<number | undefined> {
  const [row] = await connection.select<{ finishedAt: number }>(
    (sql) => `SELECT ${sql.millis('x.finished_at')} AS "finishedAt" FROM (
      SELECT o.finished_at ${outcomesIn(sql, stream, from, to)} ORDER BY o.finished_at ${sql.first(1, n - 1)}) x`,
  );
  return row?.finishedAt;
}

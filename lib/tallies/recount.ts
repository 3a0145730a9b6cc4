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

/** A shorter history is read as quickly as its tallies would be. */
const LEAST_TO_COUNT = 2000;
/** An event or a cancel has finished when it is written, and its transaction gets this long to commit. */
const SETTLES_IN_MS = 5 * MINUTE;
/** About so many messages are read in one transaction. */
const SLICE = 50_000;
/** All of a stream's tallies are compared with its messages once in so many turns. */
const TURNS_PER_CHECK = 30;

interface Cursor {
  readonly countedUntil: number;
  readonly checkedUntil: number;
}

interface Stored extends Tally {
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
    // Counting begins with the next turn, when every removal that is under way knows that it must be recorded.
    await connection.insertIfAbsent('tally_cursor', { stream, counted_until: 0, checked_until: 0, tended_at: NOW });
  }
  for (const stream of counted.keys()) yield* new Counter(connections, stream).update();
}

/** The only writer of a stream's minutes and days, since it holds the lock on the stream's cursor. */
class Counter {
  constructor(
    private readonly connections: Connections,
    private readonly stream: string,
  ) {}

  async *update(): AsyncGenerator<void> {
    const total = await this.locked((connection, cursor) => this.takeTurn(connection, cursor), UPDATE_EVERY_MS * 0.9);
    if (total === undefined) return;
    while (await this.locked((connection, cursor) => this.countNext(connection, cursor))) yield;
    for (let left = total / TURNS_PER_CHECK; left >= 0; left -= SLICE) {
      yield;
      if (!(await this.locked((connection, cursor) => this.checkNext(connection, cursor)))) return;
    }
  }

  private locked<T>(work: (connection: Connection, cursor: Cursor) => Promise<T>, idleFor = 0): Promise<T | undefined> {
    return this.connections.transaction(async (connection) => {
      const [cursor] = await connection.lock<Cursor>((sql) => ({
        table: 'tally_cursor',
        rows: [this.stream],
        where: `t.tended_at <= ${sql.value('fromNow', -idleFor)}`,
        columns: {
          countedUntil: sql.millis('t.counted_until'),
          checkedUntil: sql.millis('t.checked_until'),
          // Every turn changes it, for a database that finds a lost race by what was read.
          updatedAt: sql.millis('t.tended_at'),
        },
        ifLocked: 'skip',
      }));
      return cursor && work(connection, cursor);
    });
  }

  /** Resolves with how many messages the tallies hold. */
  private async takeTurn(connection: Connection, cursor: Cursor): Promise<number> {
    const { stream } = this;
    const [row] = await connection.select<{ total: number | null }>(
      (sql) =>
        `SELECT CAST(sum(y.amount) AS float) AS total ${talliesIn(sql, stream, ['day'], 0, cursor.countedUntil)}`,
    );
    await writeRows(connection, [update('tally_cursor', { stream, tended_at: NOW })]);
    return row!.total ?? 0;
  }

  /** Resolves with whether more is left. */
  private async countNext(connection: Connection, { countedUntil: from }: Cursor): Promise<boolean> {
    const last = floorTo(MINUTE, (await readClock(connection)) - SETTLES_IN_MS);
    if (from >= last) return false;
    const to = await this.sliceEnd(connection, from, last);
    const moved = update('tally_cursor', { stream: this.stream, counted_until: to, tended_at: NOW });
    await writeRows(connection, [...(await this.recount(connection, from, to)), moved]);
    return to < last;
  }

  /**
   * Takes in the changes, and finds what has left no record: a deletion by hand, or a late commit.
   * While all is well it reads only an index. Resolves with whether more is left.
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
    const isTrue = found!.messages === (found!.counted ?? 0) && found!.changes === 0;
    const moved = update('tally_cursor', { stream, checked_until: to < countedUntil ? to : 0, tended_at: NOW });
    await writeRows(connection, [...(isTrue ? [] : await this.recount(connection, from, to)), moved]);
    return to < countedUntil;
  }

  private async sliceEnd(connection: Connection, from: number, last: number): Promise<number> {
    const nth = await nthFinish(connection, this.stream, SLICE, from, last);
    return nth === undefined ? last : Math.min(ceilTo(MINUTE, nth + 1), last);
  }

  /** Messages and changes are read in one statement, so a removal is either in both or leaves its change for later. */
  private async recount(connection: Connection, from: number, to: number): Promise<Write[]> {
    const { stream } = this;
    const rows = await connection.select<Omit<Stored, 'stream' | 'id'> & { id: string | null }>((sql) => {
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
      all.filter((row): row is Stored => row.id !== null),
    );
  }
}

/** The writes that make the stored minutes equal to the true ones, move their days with them, and drop the changes. */
function corrections(minutes: readonly Tally[], stored: readonly Stored[]): Write[] {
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

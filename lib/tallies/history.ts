import type { Connection, Connections } from '../storage/connection';
import { featureConditions } from '../storage/extensions';
import { allOf, countOf, type Sql } from '../storage/sql';
import { countedUntil, finishedStreams, floorTo, MINUTE, talliesIn } from './tallies';

export interface HistoryQuery {
  readonly stream?: string;
  readonly type?: string;
  readonly from: number;
  readonly bucket: number;
  readonly buckets: number;
  /** Lag is measured on at most this many messages of each stream and bucket: the last to finish. */
  readonly sample: number;
}

/** One stream in one bucket. Buckets count from 0. */
export interface HistoryRow {
  readonly bucket: number;
  readonly succeeded: number;
  readonly failed: number;
  readonly cancelled: number;
  readonly averageLag: number | null;
  readonly maxLag: number | null;
}

type Counts = Pick<HistoryRow, 'bucket' | 'succeeded' | 'failed' | 'cancelled'>;

/** Reads one row for each stream and bucket, by adding the tallies to the messages that have no tally yet. */
export function history(connections: Connections, query: HistoryQuery): Promise<HistoryRow[]> {
  const buckets = Array.from({ length: query.buckets }, (_, n) => n);
  // These reads run in a transaction of our own, because its planner settings keep the statements on their indexes.
  return connections.transaction(async (connection) => {
    const counted = await countedUntil(connection);
    const rows: HistoryRow[] = [];
    for (const stream of query.stream ? [query.stream] : await finishedStreams(connection)) {
      const until = counted.get(stream) ?? 0;
      const fresh = await connection.select<HistoryRow>((sql) =>
        sql.forEach('integer', buckets, (n) => bucket(sql, { ...query, stream, until }, n)),
      );
      const tallied = until > query.from ? await readTallied(connection, query, stream, until) : [];
      const earlier = new Map(tallied.map((counts) => [counts.bucket, counts]));
      for (const row of fresh) {
        const { succeeded = 0, failed = 0, cancelled = 0 } = earlier.get(row.bucket) ?? {};
        rows.push({
          ...row,
          succeeded: row.succeeded + succeeded,
          failed: row.failed + failed,
          cancelled: row.cancelled + cancelled,
        });
      }
    }
    return rows;
  });
}

/**
 * A query for bucket number `n`. It counts the messages that finished from `until` on, and samples the lag of the whole
 * bucket.
 */
function bucket(sql: Sql, query: HistoryQuery & { stream: string; until: number }, n: string): string {
  const { stream, until } = query;
  const edge = (index: string): string =>
    sql.plus(sql.value('instant', query.from), `${index} * ${sql.value('integer', query.bucket)}`);
  const inBucket = `${sql.lookup('outcome', 'o', 'background')} WHERE ${allOf([
    `o.stream = ${sql.value('name', stream)} AND o.finished_at >= ${edge(n)} AND o.finished_at < ${edge(`(${n} + 1)`)}`,
    query.type && sql.equals('o.type', query.type),
  ])}`;
  const waited = `${sql.millis('o.finished_at')} - ${sql.millis('b.scheduled_at')}`;
  const lag = `SELECT CASE WHEN b.scheduled_at > o.finished_at THEN 0 ELSE ${waited} END
    FROM ${sql.lookup('body', 'b', 'background')} WHERE ${allOf(['b.id = o.id', ...featureConditions('countsAsLag', sql, 'b.id')])}`;
  return `SELECT CAST(${n} AS int) AS bucket, counts.*, lags.* FROM (
      SELECT ${countOf(`o.state = 'Succeeded'`)} AS succeeded, ${countOf(`o.state = 'Failed'`)} AS failed,
        ${countOf(`o.state = 'Cancelled'`)} AS cancelled
      FROM ${inBucket} AND o.finished_at >= ${sql.value('instant', until)}
    ) counts CROSS JOIN (
      SELECT avg(waited) AS "averageLag", max(waited) AS "maxLag" FROM (
        SELECT (${lag}) AS waited FROM ${inBucket} AND o.state <> 'Cancelled'
        ORDER BY o.finished_at DESC ${sql.first(query.sample)}) newest
    ) lags`;
}

/**
 * Reads the counts before `until` from the tallies. A tally cannot be divided, so a minute that spans two buckets is
 * counted from its messages instead.
 */
function readTallied(connection: Connection, query: HistoryQuery, stream: string, until: number): Promise<Counts[]> {
  const edges = Array.from({ length: query.buckets + 1 }, (_, n) => query.from + n * query.bucket);
  const shared = new Set(edges.flatMap((edge) => (edge % MINUTE !== 0 && edge < until ? floorTo(MINUTE, edge) : [])));
  return connection.select((sql) => {
    const bucketOf = (millis: string): string =>
      `floor((${millis} - ${sql.value('integer', query.from)}) / ${sql.value('integer', query.bucket)})`;
    const start = sql.millis('y.starts_at');
    const whole = `SELECT ${bucketOf(start)} AS bucket, y.type, y.state, y.amount
      ${talliesIn(sql, stream, ['minute', 'change'], query.from, until)}
        AND ${bucketOf(start)} = ${bucketOf(`${start} + ${MINUTE - 1}`)}`;
    const ofShared = sql.forEach('integer', [...shared], (minute) => {
      const at = (offset: number): string => sql.plus(sql.value('instant', 0), `${minute} + ${offset}`);
      return `SELECT ${bucketOf(sql.wholeMillis('o.finished_at'))} AS bucket, o.type, o.state, 1 AS amount
        FROM ${sql.lookup('outcome', 'o', 'background')}
        WHERE o.stream = ${sql.value('name', stream)} AND o.finished_at >= ${at(0)} AND o.finished_at < ${at(MINUTE)}`;
    });
    const sum = (state: string): string =>
      `CAST(sum(CASE WHEN x.state = '${state}' THEN x.amount ELSE 0 END) AS float)`;
    return `SELECT x.bucket, ${sum('Succeeded')} AS succeeded, ${sum('Failed')} AS failed, ${sum('Cancelled')} AS cancelled
      FROM (${whole} UNION ALL ${ofShared}) x WHERE ${allOf([query.type && sql.equals('x.type', query.type)])}
      GROUP BY x.bucket`;
  });
}

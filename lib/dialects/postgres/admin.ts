import type { AdminStore, HistoryQuery } from '../../storage/admin-store';
import { SqlAdminReads } from '../admin-reads';
import type { AdminSql, Parameters } from '../admin-sql';
import { PostgresAdminWrites } from './admin-writes';
import type { Database } from './database';
import { instant, millis } from './instants';

export class PostgresAdmin implements AdminStore {
  readonly reads: SqlAdminReads;
  readonly writes: PostgresAdminWrites;

  constructor(db: Database) {
    this.reads = new SqlAdminReads(adminSql(db));
    this.writes = new PostgresAdminWrites(db);
  }
}

function adminSql(db: Database): AdminSql {
  const table = (name: string, alias: string): string => `${db.schema}.${name} ${alias}`;
  return {
    now: `(SELECT ${db.schema}.now())`,
    scan: table,
    table,
    millis,
    json: (column) => `${column}::text`,
    exactly: (column) => column,
    history: (options) =>
      db.transaction(async (query) => {
        // The planner overrates this statement, and compiling it would take longer than running it.
        await query('SET LOCAL jit = off');
        const values: unknown[] = [];
        return query(history(db, options, parametersIn(values)), values);
      }),
    read(build) {
      const values: unknown[] = [];
      return db.in('autocommit')(build(parametersIn(values)), values);
    },
  };
}

function parametersIn(values: unknown[]): Parameters {
  const add = (value: unknown): string => `$${values.push(value)}`;
  return {
    id: (value) => `${add(value)}::uuid`,
    instant: (value) => `${add(instant(value))}::timestamptz`,
    equals: (column, value) => `${column} = ${add(value)}`,
    among: (column, ids) => `${column} = ANY (${add(ids)}::uuid[])`,
  };
}

/** The index on the finish time starts with the stream, so this hops from stream to stream and reads a range of each. */
function history({ schema }: Database, query: HistoryQuery, parameters: Parameters): string {
  const edge = (n: string): string =>
    `${parameters.instant(query.from)} + (${n}) * ${query.bucket}::float8 * interval '1 millisecond'`;
  const inBucket = `o.stream = s.stream AND o.finished_at >= ${edge('n')} AND o.finished_at < ${edge('n + 1')}
    ${query.type ? `AND ${parameters.equals('o.type', query.type)}` : ''}`;
  return `WITH RECURSIVE s AS (
      SELECT min(stream) AS stream FROM ${schema}.outcome
      UNION ALL
      SELECT (SELECT min(o.stream) FROM ${schema}.outcome o WHERE o.stream > s.stream) FROM s WHERE s.stream IS NOT NULL
    )
    SELECT n AS bucket, counts.*, lags.* FROM s, generate_series(0, ${query.buckets - 1}) n, LATERAL (
      SELECT count(*) FILTER (WHERE o.state = 'Succeeded')::float8 AS succeeded,
        count(*) FILTER (WHERE o.state = 'Failed')::float8 AS failed,
        count(*) FILTER (WHERE o.state = 'Cancelled')::float8 AS cancelled
      FROM ${schema}.outcome o WHERE ${inBucket}
    ) counts, LATERAL (
      SELECT avg(lag) AS "averageLag", max(lag) AS "maxLag" FROM (
        SELECT (SELECT greatest(0, ${millis('o.finished_at - b.scheduled_at')}) FROM ${schema}.body b WHERE b.id = o.id)
        FROM ${schema}.outcome o WHERE ${inBucket} AND o.state <> 'Cancelled'
        ORDER BY o.finished_at DESC LIMIT ${query.sample}) sample(lag)
    ) lags
    WHERE ${query.stream ? parameters.equals('s.stream', query.stream) : 's.stream IS NOT NULL'}`;
}

import type { AdminStore, HistoryQuery, HistoryRow } from '../../storage/admin-store';
import { SqlAdminReads } from '../admin-reads';
import type { AdminSql, Parameters } from '../admin-sql';
import { MssqlAdminWrites } from './admin-writes';
import type { Database } from './database';
import { readsSnapshots } from './ordering';
import { asId, asInstant, BINARY, declareNow, instant, millis, same, UNLOCKED } from './sql';

export class MssqlAdmin implements AdminStore {
  readonly reads: SqlAdminReads;
  readonly writes: MssqlAdminWrites;

  constructor(db: Database) {
    this.reads = new SqlAdminReads(new MssqlAdminSql(db));
    this.writes = new MssqlAdminWrites(db);
  }
}

class MssqlAdminSql implements AdminSql {
  readonly now = '@now';
  readonly millis = millis;
  /** Whether read-committed snapshot is on. Reads then wait for nothing, and need pass over nothing. */
  private hasSnapshots: boolean | undefined;

  constructor(private readonly db: Database) {}

  scan(name: string, alias: string): string {
    return this.hasSnapshots ? this.table(name, alias) : `${this.table(name, alias)} WITH (${UNLOCKED})`;
  }

  table(name: string, alias: string): string {
    return `${this.db.schema}.[${name}] ${alias}`;
  }

  json(column: string): string {
    return column;
  }

  exactly(column: string): string {
    return `${column} ${BINARY}, DATALENGTH(${column})`;
  }

  history(query: HistoryQuery): Promise<HistoryRow[]> {
    return this.read((parameters) => this.historySql(query, parameters));
  }

  private historySql(query: HistoryQuery, parameters: Parameters): string {
    const from = parameters.instant(query.from);
    const ofType = query.type ? `AND ${parameters.equals('o.type', query.type)}` : '';
    const ofStream = query.stream ? `AND ${parameters.equals('o.stream', query.stream)}` : '';
    const countOf = (state: string): string => `CAST(count(CASE WHEN state = N'${state}' THEN 1 END) AS float)`;
    return `SELECT c.bucket, c.succeeded, c.failed, c.cancelled, lags.averageLag, lags.maxLag FROM (
        SELECT stream, bucket, min(finished_at) AS earliest, max(finished_at) AS latest,
          ${countOf('Succeeded')} AS succeeded, ${countOf('Failed')} AS failed, ${countOf('Cancelled')} AS cancelled
        FROM (
          SELECT o.stream, o.state, o.finished_at,
            CAST(DATEDIFF_BIG(millisecond, ${from}, o.finished_at) / CAST(${query.bucket} AS bigint) AS int) AS bucket
          FROM ${this.scan('outcome', 'o')} WHERE o.finished_at >= ${from}
            AND o.finished_at < ${parameters.instant(query.from + query.buckets * query.bucket)} ${ofStream} ${ofType}) x
        GROUP BY stream, bucket
      ) c CROSS APPLY (
        SELECT avg(waited) AS averageLag, max(waited) AS maxLag FROM (
          SELECT TOP (${query.sample}) CASE WHEN b.scheduled_at > o.finished_at THEN 0
            ELSE CAST(DATEDIFF_BIG(millisecond, b.scheduled_at, o.finished_at) AS float) END AS waited
          FROM ${this.scan('outcome', 'o')} JOIN ${this.scan('body', 'b')} ON b.id = o.id
          WHERE o.stream = c.stream AND o.finished_at BETWEEN c.earliest AND c.latest AND o.state <> N'Cancelled' ${ofType}
          ORDER BY o.finished_at DESC) newest
      ) lags`;
  }

  async read<Row>(build: (parameters: Parameters) => string): Promise<Row[]> {
    const query = this.db.in('autocommit');
    this.hasSnapshots ??= await readsSnapshots(query);
    const values: Record<string, string> = {};
    return query(`${declareNow(this.db.schema)}\n${build(parametersIn(values))}`, values);
  }
}

function parametersIn(values: Record<string, string>): Parameters {
  const add = (value: string): string => {
    const name = `value${Object.keys(values).length}`;
    values[name] = value;
    return `@${name}`;
  };
  return {
    id: (value) => asId(add(value)),
    instant: (value) => asInstant(add(instant(value))),
    equals: (column, value) => same(column, `${add(value)} ${BINARY}`),
    among: (column, ids) =>
      `${column} IN (SELECT ${asId('value')} ${BINARY} FROM STRING_SPLIT(${add(ids.join())}, ','))`,
  };
}

import type {
  AdminReads,
  AttemptErrorRow,
  DepthRow,
  FailureRow,
  HistoryQuery,
  HistoryRow,
  HoldingRow,
  InstanceRow,
  MessageRow,
  OutcomeCountRow,
  Selection,
  Slice,
} from '../storage/admin-store';
import { direction, firstRows, sources, type AdminSql, type Parameters } from './admin-sql';

/** Drivers give a 64-bit integer as text, and a float as a number. */
const COUNT = 'CAST(count(*) AS float)';
const countOf = (condition: string): string => `CAST(count(CASE WHEN ${condition} THEN 1 END) AS float)`;
const flag = (condition: string): string => `CASE WHEN ${condition} THEN 1 ELSE 0 END`;

/** The operators' queries, for every database. */
export class SqlAdminReads implements AdminReads {
  constructor(private readonly sql: AdminSql) {}

  async now(): Promise<number> {
    const { sql } = this;
    return (await sql.read<{ now: number }>(() => `SELECT ${sql.millis(sql.now)} AS "now"`))[0]!.now;
  }

  async ids(selection: Selection, slice: Slice): Promise<string[]> {
    const { sql } = this;
    const rows = await sql.read<{ id: string }>(
      (parameters) => `SELECT x.id FROM (${this.slice(parameters, selection, slice)}) x
        ORDER BY x.id ${direction(slice)}`,
    );
    return rows.map(({ id }) => id);
  }

  messages(selection: Selection, slice: Slice, withContent: boolean): Promise<MessageRow[]> {
    return this.describe((parameters) => this.slice(parameters, selection, slice), direction(slice), withContent);
  }

  async message(id: string, withContent: boolean): Promise<MessageRow | undefined> {
    // Without a snapshot, a message on its way from one of the last two to the other can be missed in both.
    const find = (parameters: Parameters): string =>
      ['body', 'pending', 'outcome']
        .map((table) => `SELECT m.id FROM ${this.sql.scan(table, 'm')} WHERE m.id = ${parameters.id(id)}`)
        .join(' UNION ');
    return (await this.describe(find, 'ASC', withContent))[0];
  }

  async count(selection: Selection): Promise<number> {
    const [row] = await this.sql.read<{ n: number }>((parameters) => {
      const counts = sources(this.sql, parameters, selection).map((source) => `(SELECT ${COUNT} ${source})`);
      return `SELECT ${counts.join(' + ') || '0'} AS n`;
    });
    return row!.n;
  }

  errors(id: string): Promise<AttemptErrorRow[]> {
    const { sql } = this;
    return sql.read(
      (parameters) => `SELECT e.attempt, e.instance_id AS "instanceId", ${sql.millis('e.failed_at')} AS "failedAt",
          e.name, e.message, e.stack
        FROM ${sql.scan('attempt_error', 'e')} WHERE e.message_id = ${parameters.id(id)} ORDER BY e.number`,
    );
  }

  depth(): Promise<DepthRow[]> {
    const { sql } = this;
    return sql.read(
      () => `SELECT stream, type, ${countOf('kind = 1')} AS "inProgress", ${countOf('kind = 2')} AS delayed,
          ${countOf('kind = 3')} AS parked, ${countOf('kind = 4')} AS due,
          coalesce(${sql.millis(sql.now)} - ${sql.millis('min(CASE WHEN kind = 4 THEN available_at END)')}, 0) AS lag
        FROM (
          SELECT p.stream, p.type, p.available_at, CASE WHEN p.lease_until > ${sql.now} THEN 1
            WHEN p.available_at > ${sql.now} THEN 2 WHEN p.parked = '1' THEN 3 ELSE 4 END AS kind
          FROM ${sql.scan('pending', 'p')}) x
        GROUP BY stream, type ORDER BY stream, type`,
    );
  }

  outcomeCounts(recentSince: number): Promise<OutcomeCountRow[]> {
    return this.sql.read(
      (parameters) => `SELECT o.stream, o.type, o.state, ${COUNT} AS "count",
          ${countOf(`o.finished_at >= ${parameters.instant(recentSince)}`)} AS recent
        FROM ${this.sql.scan('outcome', 'o')} GROUP BY o.stream, o.type, o.state`,
    );
  }

  history(query: HistoryQuery): Promise<HistoryRow[]> {
    return this.sql.history(query);
  }

  failures(selection: Selection, limit: number): Promise<FailureRow[]> {
    const { sql } = this;
    return sql.read((parameters) => {
      const [source = `FROM ${sql.scan('outcome', 'm')} WHERE 1 = 0`] = sources(sql, parameters, selection);
      return `SELECT m.type, coalesce(min(m.error_name), '') AS "errorName",
          coalesce(min(m.error_message), '') AS "errorMessage", ${COUNT} AS "count",
          ${sql.millis('min(m.finished_at)')} AS "firstFailedAt", ${sql.millis('max(m.finished_at)')} AS "lastFailedAt"
        ${source} GROUP BY m.type, ${sql.exactly('m.error_name')}, ${sql.exactly('m.error_message')}
        ORDER BY count(*) DESC, max(m.finished_at) DESC ${firstRows(limit)}`;
    });
  }

  instances(): Promise<InstanceRow[]> {
    const { sql } = this;
    return sql.read(
      () => `SELECT i.instance_id AS "instanceId", ${sql.millis('i.started_at')} AS "startedAt",
          ${sql.millis('i.seen_at')} AS "seenAt", ${sql.json('i.details')} AS details
        FROM ${sql.table('instance', 'i')} WHERE i.live_until > ${sql.now} ORDER BY i.instance_id, i.started_at`,
    );
  }

  holdings(): Promise<HoldingRow[]> {
    const { sql } = this;
    return sql.read(
      () => `SELECT p.owner, p.stream, p.type, ${COUNT} AS "count" FROM ${sql.scan('pending', 'p')}
        WHERE p.lease_until > ${sql.now} GROUP BY p.owner, p.stream, p.type ORDER BY p.stream, p.type`,
    );
  }

  async pausedStreams(): Promise<string[]> {
    const { sql } = this;
    const rows = await sql.read<{ stream: string }>(() => `SELECT s.stream FROM ${sql.table('paused_stream', 's')}`);
    return rows.map(({ stream }) => stream);
  }

  /** The messages whose ids a query finds. */
  private describe(
    find: (parameters: Parameters) => string,
    order: string,
    withContent: boolean,
  ): Promise<MessageRow[]> {
    const { sql } = this;
    const running = `o.id IS NULL AND p.lease_until > ${sql.now}`;
    const content = `, ${sql.json('b.payload')} AS payload, ${sql.json('b.metadata')} AS metadata`;
    // A message whose body row is missing still shows, so that an operator can delete it.
    return sql.read(
      (parameters) => `SELECT x.id, coalesce(o.type, p.type, b.type) AS type,
          coalesce(o.stream, p.stream, b.stream) AS stream,
          CASE WHEN o.id IS NOT NULL THEN o.state WHEN ${running} THEN 'InProgress' ELSE 'New' END AS state,
          coalesce(o.attempts, p.attempts, 0) AS attempts, coalesce(b.priority, p.priority, 0) AS priority,
          b."key", b.ordering_key AS "orderingKey", CASE WHEN ${running} THEN p.owner END AS owner,
          ${flag(`p.parked = '1'`)} AS parked, ${flag('o.blocks_key IS NOT NULL')} AS blocking,
          b.entity_id AS "entityId", b.user_id AS "userId", b.tenant_id AS "tenantId",
          b.correlation_id AS "correlationId",
          ${sql.millis('coalesce(b.created_at, p.available_at, o.finished_at)')} AS "createdAt",
          ${sql.millis('coalesce(p.available_at, b.scheduled_at, o.finished_at)')} AS "availableAt",
          ${sql.millis('o.finished_at')} AS "finishedAt",
          coalesce(o.error_name, e.name) AS "errorName", coalesce(o.error_message, e.message) AS "errorMessage"
          ${withContent ? content : ''}
        FROM (${find(parameters)}) x
        LEFT JOIN ${sql.table('body', 'b')} ON b.id = x.id
        LEFT JOIN ${sql.table('pending', 'p')} ON p.id = x.id
        LEFT JOIN ${sql.table('outcome', 'o')} ON o.id = x.id
        LEFT JOIN ${sql.table('attempt_error', 'e')} ON e.message_id = x.id
          AND e.number = (SELECT max(l.number) FROM ${sql.table('attempt_error', 'l')} WHERE l.message_id = x.id)
        ORDER BY x.id ${order}`,
    );
  }

  /** A query for the ids of a slice. */
  private slice(parameters: Parameters, selection: Selection, slice: Slice): string {
    const first = `${direction(slice)} ${firstRows(slice.limit)}`;
    const parts = sources(this.sql, parameters, selection).map(
      (source, i) => `SELECT id FROM (SELECT m.id ${source} ORDER BY m.id ${first}) part${i}`,
    );
    if (parts.length === 0) return `SELECT m.id FROM ${this.sql.scan('pending', 'm')} WHERE 1 = 0`;
    return `SELECT id FROM (${parts.join(' UNION ')}) parts ORDER BY id ${first}`;
  }
}

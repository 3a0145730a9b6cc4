import { deliveries } from './admin-deliveries';
import { history } from './admin-history';
import { searchSchedules } from './admin-schedules';
import { sources } from './admin-selection';
import type {
  AdminReads,
  AttemptErrorRow,
  BehindRow,
  CountRow,
  DeliveriesQuery,
  DepthRow,
  FailureRow,
  FinalErrorRow,
  HistoryQuery,
  HistoryRow,
  HoldingRow,
  InstanceRow,
  MessageRow,
  OutcomeCountRow,
  ScheduleSearch,
  Selection,
  Slice,
  TenantFailureRow,
  WaitRow,
} from './admin-store';
import { outcomeCounts } from './admin-totals';
import type { Connection, Connections } from './dialect';
import { COUNT, countOf, flag, type Sql } from './sql';

/** The operators' queries, for every database. */
export class SqlAdminReads implements AdminReads {
  constructor(private readonly connections: Connections) {}

  now(): Promise<number> {
    return readClock(this.connections.in('autocommit'));
  }

  async ids(selection: Selection, slice: Slice): Promise<string[]> {
    const rows = await this.read<{ id: string }>(
      (sql) => `SELECT x.id FROM (${this.slice(sql, selection, slice)}) x
        ORDER BY x.id ${direction(slice)}`,
    );
    return rows.map(({ id }) => id);
  }

  async messages(selection: Selection, slice: Slice, withContent: boolean): Promise<MessageRow[]> {
    return this.describe((sql) => this.slice(sql, selection, slice), direction(slice), withContent);
  }

  async message(id: string, withContent: boolean): Promise<MessageRow | undefined> {
    // Without a snapshot, a message on its way from one of the last two to the other can be missed in both.
    const find = (sql: Sql): string =>
      (['body', 'pending', 'outcome'] as const)
        .map((table) => `SELECT m.id FROM ${sql.lookup(table, 'm', 'unlocked')} WHERE m.id = ${sql.value('id', id)}`)
        .join(' UNION ');
    return (await this.describe(find, 'ASC', withContent))[0];
  }

  async count(selection: Selection): Promise<number> {
    const [row] = await this.read<{ n: number }>((sql) => {
      const counts = sources(sql, selection).map((source) => `(SELECT ${COUNT} ${source})`);
      return `SELECT ${counts.join(' + ') || '0'} AS n`;
    });
    return row!.n;
  }

  errors(id: string): Promise<AttemptErrorRow[]> {
    return this.read(
      (sql) => `SELECT e.attempt, e.instance_id AS "instanceId", ${sql.millis('e.failed_at')} AS "failedAt",
          e.name, e.message, e.stack
        FROM ${sql.lookup('attempt_error', 'e', 'unlocked')} WHERE e.message_id = ${sql.value('id', id)} ORDER BY e.number`,
    );
  }

  async waits(ids: readonly string[]): Promise<WaitRow[]> {
    return this.read(
      (sql) => `SELECT w.workflow_id AS "workflowId", w.name, w.kind, w.awaits, ${sql.millis('w.due_at')} AS "dueAt"
        FROM ${sql.lookup('workflow_step', 'w', 'unlocked')}
        WHERE ${sql.among('w.workflow_id', 'id', ids)} AND w.state = 'Waiting' ORDER BY w.id`,
    );
  }

  depth(): Promise<DepthRow[]> {
    return this.read(
      (sql) => `SELECT stream, type, ${countOf('kind = 1')} AS "inProgress", ${countOf('kind = 2')} AS "delayed",
          ${countOf('kind = 3')} AS parked, ${countOf('kind = 4')} AS due,
          coalesce(${sql.millis(sql.now)} - ${sql.millis('min(CASE WHEN kind = 4 THEN available_at END)')}, 0) AS "lag"
        FROM (
          SELECT p.stream, p.type, p.available_at, CASE WHEN p.lease_until > ${sql.now} THEN 1
            WHEN p.available_at > ${sql.now} THEN 2 WHEN p.parked = '1' THEN 3 ELSE 4 END AS kind
          FROM ${sql.scan('pending', 'p', 'unlocked')}) x
        GROUP BY stream, type ORDER BY stream, type`,
    );
  }

  blocked(): Promise<CountRow[]> {
    return this.read(
      (sql) => `SELECT p.stream, p.type, ${COUNT} AS "count" FROM ${sql.scan('outcome', 'o', 'unlocked')}
        JOIN ${sql.lookup('pending', 'p', 'unlocked')} ON p.stream = o.stream AND p.ordering_key = o.blocks_key
        WHERE o.blocks_key IS NOT NULL AND ${isDueBehind(sql, 'o.blocks_key')}
        GROUP BY p.stream, p.type`,
    );
  }

  behind(stream: string, headTypes: readonly string[]): Promise<BehindRow[]> {
    return this.read(
      (sql) => `SELECT p.stream, p.type, h.type AS "headType", ${COUNT} AS "count"
        FROM ${sql.lookup('pending', 'h', 'unlocked')}
        JOIN ${sql.lookup('pending', 'p', 'unlocked')} ON p.stream = h.stream AND p.ordering_key = h.ordering_key
        WHERE h.stream = ${sql.value('name', stream)} AND ${sql.among('h.type', 'name', headTypes)} AND h.parked = '0'
          AND h.available_at <= ${sql.now} AND (h.lease_until IS NULL OR h.lease_until <= ${sql.now})
          AND ${isDueBehind(sql, 'h.ordering_key')}
        GROUP BY p.stream, p.type, h.type ORDER BY p.type, h.type`,
    );
  }

  outcomeCounts(recentSince: number): Promise<OutcomeCountRow[]> {
    return outcomeCounts(this.connections.in('autocommit'), recentSince);
  }

  async history(query: HistoryQuery): Promise<HistoryRow[]> {
    return history(this.connections, query);
  }

  async failures(selection: Selection, limit: number): Promise<FailureRow[]> {
    return this.read(
      (sql) => `SELECT ${failureColumns(sql)} ${outcomes(sql, selection)} GROUP BY ${sameError(sql)}
        ORDER BY count(*) DESC, max(m.finished_at) DESC ${sql.first(limit)}`,
    );
  }

  async failuresByTenant(selection: Selection, limit: number): Promise<TenantFailureRow[]> {
    return this.read(
      (sql) => `SELECT ${failureColumns(sql)}, min(m.tenant_id) AS "tenantId", max(concat(m.id, '')) AS id
        FROM (SELECT m.id, m.type, m.error_name, m.error_message, m.finished_at, ${tenantOf(sql)} AS tenant_id
          ${outcomes(sql, selection)}) m
        GROUP BY ${sameError(sql)}, ${sql.exactly('m.tenant_id')} ORDER BY count(*) DESC ${sql.first(limit)}`,
    );
  }

  async finalErrors(selection: Selection, slice: Slice): Promise<FinalErrorRow[]> {
    return this.read(
      (sql) => `SELECT m.id, m.type, coalesce(m.error_name, '') AS "errorName",
          coalesce(m.error_message, '') AS "errorMessage", ${sql.millis('m.finished_at')} AS "finishedAt",
          ${tenantOf(sql)} AS "tenantId"
        ${outcomes(sql, selection)} ORDER BY m.id ${direction(slice)} ${sql.first(slice.limit)}`,
    );
  }

  deliveries(query: DeliveriesQuery): Promise<string[] | undefined> {
    // A transaction of our own has the planner's settings that keep a statement on its indexes.
    return this.connections.transaction((connection) => deliveries(connection, query));
  }

  schedules(search: ScheduleSearch): ReturnType<AdminReads['schedules']> {
    return searchSchedules(this.connections.in('autocommit'), search);
  }

  instances(): Promise<InstanceRow[]> {
    return liveInstances(this.connections.in('autocommit'));
  }

  holdings(): Promise<HoldingRow[]> {
    return this.read(
      (sql) => `SELECT p.owner, p.stream, p.type, ${COUNT} AS "count" FROM ${sql.scan('pending', 'p', 'unlocked')}
        WHERE p.lease_until > ${sql.now} GROUP BY p.owner, p.stream, p.type ORDER BY p.stream, p.type`,
    );
  }

  pausedStreams(): Promise<string[]> {
    return pausedStreams(this.connections.in('autocommit'));
  }

  async isReadOnly(): Promise<boolean> {
    const [row] = await this.read<{ answer: number }>((sql) => `SELECT ${flag(sql.isReadOnly)} AS answer`);
    return row!.answer === 1;
  }

  /** The messages whose ids a query finds. */
  private describe(find: (sql: Sql) => string, order: string, withContent: boolean): Promise<MessageRow[]> {
    return this.read((sql) => {
      const running = `o.id IS NULL AND p.lease_until > ${sql.now}`;
      const request = `SELECT min(r.number) FROM ${sql.lookup('cancel_request', 'r', 'unlocked')} WHERE r.message_id = x.id`;
      const content = `, ${sql.json('b.payload')} AS payload, ${sql.json('b.metadata')} AS metadata, ${sql.json('b.extras')} AS extras`;
      // A message whose body row is missing still shows, so that an operator can delete it.
      // A read of `pending` that took locks would hold its index entry while it waited for the row, and deadlock with an
      // acknowledgement, which has the row and needs the entry.
      return `SELECT x.id, coalesce(o.type, p.type, b.type) AS type,
          coalesce(o.stream, p.stream, b.stream) AS stream,
          CASE WHEN o.id IS NOT NULL THEN o.state WHEN ${running} THEN 'InProgress' ELSE 'New' END AS state,
          coalesce(o.attempts, p.attempts, 0) AS attempts, coalesce(b.priority, p.priority, 0) AS priority,
          b."key", b.ordering_key AS "orderingKey", CASE WHEN ${running} THEN p.owner END AS owner,
          ${flag(`p.parked = '1'`)} AS parked, ${flag('o.blocks_key IS NOT NULL')} AS blocking,
          ${flag(`p.available_at > ${sql.now}`)} AS "delayed",
          ${flag(`o.id IS NULL AND (${request}) IS NOT NULL`)} AS "cancelRequested",
          b.entity_id AS "entityId", b.user_id AS "userId", b.tenant_id AS "tenantId",
          b.correlation_id AS "correlationId",
          ${sql.millis('coalesce(b.created_at, p.available_at, o.finished_at)')} AS "createdAt",
          ${sql.millis('coalesce(p.available_at, b.scheduled_at, o.finished_at)')} AS "availableAt",
          ${sql.millis('o.finished_at')} AS "finishedAt",
          coalesce(o.error_name, e.name) AS "errorName", coalesce(o.error_message, e.message) AS "errorMessage"
          ${withContent ? content : ''}
        FROM (${find(sql)}) x
        LEFT JOIN ${sql.lookup('body', 'b', 'committed')} ON b.id = x.id
        LEFT JOIN ${sql.lookup('pending', 'p', 'dirty')} ON p.id = x.id
        LEFT JOIN ${sql.lookup('outcome', 'o', 'committed')} ON o.id = x.id
        LEFT JOIN ${sql.lookup('attempt_error', 'e', 'committed')} ON e.message_id = x.id
          AND e.number = (
            SELECT max(l.number) FROM ${sql.lookup('attempt_error', 'l', 'committed')} WHERE l.message_id = x.id)
        ORDER BY x.id ${order}`;
    });
  }

  /** A query for the ids of a slice. */
  private slice(sql: Sql, selection: Selection, slice: Slice): string {
    const first = `${direction(slice)} ${sql.first(slice.limit)}`;
    const parts = sources(sql, selection).map(
      (source, i) => `SELECT id FROM (SELECT m.id ${source} ORDER BY m.id ${first}) part${i}`,
    );
    if (parts.length === 0) return `SELECT m.id FROM ${sql.scan('pending', 'm', 'unlocked')} WHERE 1 = 0`;
    return `SELECT id FROM (${parts.join(' UNION ')}) parts ORDER BY id ${first}`;
  }

  private read<Row>(build: (sql: Sql) => string): Promise<Row[]> {
    return this.connections.in('autocommit').select(build);
  }
}

export async function readClock(connection: Connection): Promise<number> {
  const [row] = await connection.select<{ now: number }>((sql) => `SELECT ${sql.millis(sql.now)} AS "now"`);
  return row!.now;
}

export function liveInstances(connection: Connection): Promise<InstanceRow[]> {
  return connection.select(
    (sql) => `SELECT i.instance_id AS "instanceId", ${sql.millis('i.started_at')} AS "startedAt",
          ${sql.millis('i.seen_at')} AS "seenAt", ${sql.json('i.details')} AS details
        FROM ${sql.scan('instance', 'i', 'committed')} WHERE i.live_until > ${sql.now} ORDER BY i.instance_id, i.started_at`,
  );
}

export async function pausedStreams(connection: Connection): Promise<string[]> {
  const rows = await connection.select<{ stream: string }>(
    (sql) => `SELECT s.stream FROM ${sql.scan('paused_stream', 's', 'committed')}`,
  );
  return rows.map(({ stream }) => stream);
}

/** A test that `p`, which is joined on this ordering key, is parked and due. */
function isDueBehind(sql: Sql, key: string): string {
  // The second test of the key counts trailing spaces, which SQL Server's `=` does not.
  return `p.ordering_key IS NOT NULL AND p.parked = '1' AND p.available_at <= ${sql.now}
    AND concat(p.ordering_key, '.') = concat(${key}, '.')`;
}

function failureColumns(sql: Sql): string {
  return `m.type, coalesce(min(m.error_name), '') AS "errorName",
    coalesce(min(m.error_message), '') AS "errorMessage", ${COUNT} AS "count",
    ${sql.millis('min(m.finished_at)')} AS "firstFailedAt", ${sql.millis('max(m.finished_at)')} AS "lastFailedAt"`;
}

function sameError(sql: Sql): string {
  return `m.type, ${sql.exactly('m.error_name')}, ${sql.exactly('m.error_message')}`;
}

/** A message whose body row is missing has no tenant. */
function tenantOf(sql: Sql): string {
  return `(SELECT y.tenant_id FROM ${sql.lookup('body', 'y', 'committed')} WHERE y.id = m.id)`;
}

/** The source of a selection that names finished states only. */
function outcomes(sql: Sql, selection: Selection): string {
  return sources(sql, selection)[0] ?? `FROM ${sql.scan('outcome', 'm', 'unlocked')} WHERE 1 = 0`;
}

function direction({ order }: Slice): string {
  return order === 'newest' ? 'DESC' : 'ASC';
}

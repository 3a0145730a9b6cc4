import { readClock } from '../../storage/clock';
import type { Connections } from '../../storage/connection';
import { liveInstances, type InstanceRow } from '../../storage/instances';
import { sources } from '../../storage/selection';
import type { Selection } from '../../storage/selection-fields';
import { COUNT, countOf, flag, type Sql } from '../../storage/sql';
import { pausedStreams } from '../../storage/streams';
import { history, type HistoryQuery, type HistoryRow } from '../../tallies/history';
import { outcomeCounts, type OutcomeCountRow } from '../../tallies/totals';
import type {
  AttemptErrorRow,
  BehindRow,
  CountRow,
  DepthRow,
  FailureRow,
  FinalErrorRow,
  HoldingRow,
  MessageRow,
  Slice,
  TenantFailureRow,
} from './rows';

/** The operators' queries, for every database. */
export class AdminReads {
  constructor(private readonly connections: Connections) {}

  /** The database's clock. */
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
    // `body` is searched too. Without a snapshot, a message that is moving between `pending` and `outcome` can be
    // missed in both.
    const find = (sql: Sql): string =>
      (['body', 'pending', 'outcome'] as const)
        .map((table) => `SELECT m.id FROM ${sql.lookup(table, 'm', 'background')} WHERE m.id = ${sql.value('id', id)}`)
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

  /** The errors of a message's attempts, oldest first. */
  errors(id: string): Promise<AttemptErrorRow[]> {
    return this.read(
      (sql) => `SELECT e.attempt, e.instance_id AS "instanceId", ${sql.millis('e.failed_at')} AS "failedAt",
          e.name, e.message, e.stack
        FROM ${sql.lookup('attempt_error', 'e', 'background')} WHERE e.message_id = ${sql.value('id', id)} ORDER BY e.number`,
    );
  }

  /** Counts the unfinished messages by stream and type, and reads no finished row. */
  depth(): Promise<DepthRow[]> {
    return this.read(
      (sql) => `SELECT stream, type, ${countOf('kind = 1')} AS "inProgress", ${countOf('kind = 2')} AS "delayed",
          ${countOf('kind = 3')} AS parked, ${countOf('kind = 4')} AS due,
          coalesce(${sql.millis(sql.now)} - ${sql.millis('min(CASE WHEN kind = 4 THEN available_at END)')}, 0) AS "lag"
        FROM (
          SELECT p.stream, p.type, p.available_at, CASE WHEN p.lease_until > ${sql.now} THEN 1
            WHEN p.available_at > ${sql.now} THEN 2 WHEN p.parked = '1' THEN 3 ELSE 4 END AS kind
          FROM ${sql.scan('pending', 'p', 'background')}) x
        GROUP BY stream, type ORDER BY stream, type`,
    );
  }

  /** Counts the due messages that wait behind a Failed message of their ordering key. */
  blocked(): Promise<CountRow[]> {
    return this.read(
      (sql) => `SELECT p.stream, p.type, ${COUNT} AS "count" FROM ${sql.scan('outcome', 'o', 'background')}
        JOIN ${sql.lookup('pending', 'p', 'background')} ON p.stream = o.stream AND p.ordering_key = o.blocks_key
        WHERE o.blocks_key IS NOT NULL AND ${isDueBehind(sql, 'o.blocks_key')}
        GROUP BY p.stream, p.type`,
    );
  }

  /** Counts the due messages whose ordering key has a head that is due, unclaimed and of one of `headTypes`. */
  behind(stream: string, headTypes: readonly string[]): Promise<BehindRow[]> {
    return this.read(
      (sql) => `SELECT p.stream, p.type, h.type AS "headType", ${COUNT} AS "count"
        FROM ${sql.lookup('pending', 'h', 'background')}
        JOIN ${sql.lookup('pending', 'p', 'background')} ON p.stream = h.stream AND p.ordering_key = h.ordering_key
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

  /** Groups of equal errors, the largest first. */
  async failures(selection: Selection, limit: number): Promise<FailureRow[]> {
    return this.read(
      (sql) => `SELECT ${failureColumns(sql)} ${outcomes(sql, selection)} GROUP BY ${sameError(sql)}
        ORDER BY count(*) DESC, max(m.finished_at) DESC ${sql.first(limit)}`,
    );
  }

  /** The same as `failures`, with a group for each tenant. */
  async failuresByTenant(selection: Selection, limit: number): Promise<TenantFailureRow[]> {
    return this.read(
      (sql) => `SELECT ${failureColumns(sql)}, min(m.tenant_id) AS "tenantId", max(concat(m.id, '')) AS id
        FROM (SELECT m.id, m.type, m.error_name, m.error_message, m.finished_at, ${tenantOf(sql)} AS tenant_id
          ${outcomes(sql, selection)}) m
        GROUP BY ${sameError(sql)}, ${sql.exactly('m.tenant_id')} ORDER BY count(*) DESC ${sql.first(limit)}`,
    );
  }

  /** The errors that messages have ended with. The selection must name finished states only. */
  async finalErrors(selection: Selection, slice: Slice): Promise<FinalErrorRow[]> {
    return this.read(
      (sql) => `SELECT m.id, m.type, coalesce(m.error_name, '') AS "errorName",
          coalesce(m.error_message, '') AS "errorMessage", ${sql.millis('m.finished_at')} AS "finishedAt",
          ${tenantOf(sql)} AS "tenantId"
        ${outcomes(sql, selection)} ORDER BY m.id ${direction(slice)} ${sql.first(slice.limit)}`,
    );
  }

  /** The workers whose last heartbeat still holds. */
  instances(): Promise<InstanceRow[]> {
    return liveInstances(this.connections.in('autocommit'));
  }

  /** How many messages each worker holds, by stream and type. */
  holdings(): Promise<HoldingRow[]> {
    return this.read(
      (sql) => `SELECT p.owner, p.stream, p.type, ${COUNT} AS "count" FROM ${sql.scan('pending', 'p', 'background')}
        WHERE p.lease_until > ${sql.now} GROUP BY p.owner, p.stream, p.type ORDER BY p.stream, p.type`,
    );
  }

  pausedStreams(): Promise<string[]> {
    return pausedStreams(this.connections.in('autocommit'));
  }

  /** Whether the application's pool leads to a standby, or to a database or session that is read-only. */
  async isReadOnly(): Promise<boolean> {
    const [row] = await this.read<{ answer: number }>((sql) => `SELECT ${flag(sql.isReadOnly)} AS answer`);
    return row!.answer === 1;
  }

  /** Reads all that operators see of the messages whose ids the query `find` gives. */
  private describe(find: (sql: Sql) => string, order: string, withContent: boolean): Promise<MessageRow[]> {
    return this.read((sql) => {
      const running = `o.id IS NULL AND p.lease_until > ${sql.now}`;
      const request = `SELECT min(r.number) FROM ${sql.lookup('cancel_request', 'r', 'background')} WHERE r.message_id = x.id`;
      const content = `, ${sql.json('b.payload')} AS payload, ${sql.json('b.metadata')} AS metadata, ${sql.json('b.extras')} AS extras`;
      // The joins are outer, so that a message whose body row is missing still shows and an operator can delete it.
      //
      // `pending` is read without locks. A locking read would hold the index entry while it waited for the row, and so
      // deadlock with an acknowledgement, which holds the row and needs the entry.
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
        LEFT JOIN ${sql.lookup('body', 'b')} ON b.id = x.id
        LEFT JOIN ${sql.lookup('pending', 'p', 'candidates')} ON p.id = x.id
        LEFT JOIN ${sql.lookup('outcome', 'o')} ON o.id = x.id
        LEFT JOIN ${sql.lookup('attempt_error', 'e')} ON e.message_id = x.id
          AND e.number = (
            SELECT max(l.number) FROM ${sql.lookup('attempt_error', 'l')} WHERE l.message_id = x.id)
        ORDER BY x.id ${order}`;
    });
  }

  /** A query for the ids of a slice. */
  private slice(sql: Sql, selection: Selection, slice: Slice): string {
    const first = `${direction(slice)} ${sql.first(slice.limit)}`;
    const parts = sources(sql, selection).map(
      (source, i) => `SELECT id FROM (SELECT m.id ${source} ORDER BY m.id ${first}) part${i}`,
    );
    if (parts.length === 0) return `SELECT m.id FROM ${sql.scan('pending', 'm', 'background')} WHERE 1 = 0`;
    return `SELECT id FROM (${parts.join(' UNION ')}) parts ORDER BY id ${first}`;
  }

  private read<Row>(build: (sql: Sql) => string): Promise<Row[]> {
    return this.connections.in('autocommit').select(build);
  }
}

/**
 * A test that the pending row `p` is parked and due. The caller has joined `p` on the ordering key in the column `key`.
 */
function isDueBehind(sql: Sql, key: string): string {
  // The key is compared again with a suffix, because SQL Server's `=` in the join ignores trailing spaces.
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

/** A subquery for the tenant of the message `m`. It gives null if the body row is missing. */
function tenantOf(sql: Sql): string {
  return `(SELECT y.tenant_id FROM ${sql.lookup('body', 'y')} WHERE y.id = m.id)`;
}

/** The FROM and WHERE of a selection that names finished states only. */
function outcomes(sql: Sql, selection: Selection): string {
  return sources(sql, selection)[0] ?? `FROM ${sql.scan('outcome', 'm', 'background')} WHERE 1 = 0`;
}

function direction({ order }: Slice): string {
  return order === 'newest' ? 'DESC' : 'ASC';
}

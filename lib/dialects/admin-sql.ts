import type { MessageState } from '../core/message';
import type { HistoryQuery, HistoryRow, Selection, Slice } from '../storage/admin-store';

/** The parameters of one statement. Each method adds one, and returns the SQL that reads it. */
export interface Parameters {
  id(value: string): string;
  /** From milliseconds since the epoch. */
  instant(value: number): string;
  /** A test that a column holds exactly this text. */
  equals(column: string, value: string): string;
  /** A test that a column holds one of these ids. */
  among(column: string, ids: readonly string[]): string;
}

/** The little in which the operators' queries differ between databases. The rest is standard SQL. */
export interface AdminSql {
  /** The database's clock, read once for the statement. */
  readonly now: string;
  /** A table to search. Rows that other transactions have yet to commit are passed over, not waited for. */
  scan(name: string, alias: string): string;
  /** A table in which to look up a message that was found. */
  table(name: string, alias: string): string;
  /** A timestamp as milliseconds since the epoch. */
  millis(timestamp: string): string;
  /** A JSON column as text. */
  json(column: string): string;
  /** What to group by, so that only texts that are exactly alike fall together. */
  exactly(column: string): string;
  history(query: HistoryQuery): Promise<HistoryRow[]>;
  /** Builds a statement and runs it. */
  read<Row>(build: (parameters: Parameters) => string): Promise<Row[]>;
}

type Condition = string | false | undefined;

export function firstRows(limit: number): string {
  return `OFFSET 0 ROWS FETCH NEXT ${limit} ROWS ONLY`;
}

export function direction({ order }: Slice): string {
  return order === 'newest' ? 'DESC' : 'ASC';
}

/**
 * A message is in `pending` or in `outcome`, never both. This gives a FROM and WHERE for each of the two that can hold
 * a match, with the table named `m`. Searching them apart lets each use its own indexes, and leaves the wide `body`
 * table alone unless the selection needs it.
 */
export function sources(sql: AdminSql, parameters: Parameters, selection: Selection): string[] {
  const source = (table: string, own: Condition[] | undefined): string[] => {
    if (!own) return [];
    const ofBody = bodyConditions(parameters, selection).filter(Boolean);
    const join = ofBody.length > 0 ? `JOIN ${sql.scan('body', 'b')} ON b.id = m.id` : '';
    const conditions = [...own, ...commonConditions(parameters, selection), ...ofBody].filter(Boolean);
    return [`FROM ${sql.scan(table, 'm')} ${join} WHERE ${conditions.join(' AND ') || '1 = 1'}`];
  };
  return [
    ...source('pending', pendingConditions(sql, parameters, selection)),
    ...source('outcome', outcomeConditions(parameters, selection)),
  ];
}

function pendingConditions({ now }: AdminSql, parameters: Parameters, s: Selection): Condition[] | undefined {
  const [waiting, running] = [s.states.includes('New'), s.states.includes('InProgress')];
  const needsOutcome = [s.errorName, s.errorMessage, s.finishedAfter, s.finishedBefore].some((v) => v !== undefined);
  if ((!waiting && !running) || needsOutcome || s.blocking) return undefined;
  return [
    !running && `(m.lease_until IS NULL OR m.lease_until <= ${now})`,
    (!waiting || s.owner !== undefined) && `m.lease_until > ${now}`,
    s.owner && parameters.equals('m.owner', s.owner),
    s.delayed !== undefined && `m.available_at ${s.delayed ? '>' : '<='} ${now}`,
  ];
}

const FINISHED: readonly MessageState[] = ['Succeeded', 'Failed', 'Cancelled'];

function outcomeConditions(parameters: Parameters, s: Selection): Condition[] | undefined {
  const states = FINISHED.filter((state) => s.states.includes(state));
  if (states.length === 0 || s.owner !== undefined || s.delayed) return undefined;
  const needsError = s.errorName !== undefined || s.errorMessage !== undefined;
  return [
    states.length < FINISHED.length && `m.state IN ('${states.join("', '")}')`,
    // Spelt as in the partial index, so that the planner takes it.
    (!states.includes('Succeeded') || needsError || s.blocking) && `m.state <> 'Succeeded'`,
    s.errorName !== undefined && parameters.equals('m.error_name', s.errorName),
    s.errorMessage !== undefined && parameters.equals('m.error_message', s.errorMessage),
    s.blocking !== undefined && `m.blocks_key IS ${s.blocking ? 'NOT NULL' : 'NULL'}`,
    s.finishedAfter !== undefined && `m.finished_at >= ${parameters.instant(s.finishedAfter)}`,
    s.finishedBefore !== undefined && `m.finished_at < ${parameters.instant(s.finishedBefore)}`,
  ];
}

function commonConditions(parameters: Parameters, s: Selection): Condition[] {
  return [
    s.ids && parameters.among('m.id', s.ids),
    ...idBounds('m.id', parameters, s),
    s.stream && parameters.equals('m.stream', s.stream),
    s.type && parameters.equals('m.type', s.type),
  ];
}

function bodyConditions(parameters: Parameters, s: Selection): Condition[] {
  const conditions = [
    s.entityId && parameters.equals('b.entity_id', s.entityId),
    s.userId && parameters.equals('b.user_id', s.userId),
    s.tenantId && parameters.equals('b.tenant_id', s.tenantId),
    s.correlationId && parameters.equals('b.correlation_id', s.correlationId),
    s.orderingKey && parameters.equals('b.ordering_key', s.orderingKey),
    s.createdAfter !== undefined && `b.created_at >= ${parameters.instant(s.createdAfter)}`,
    s.createdBefore !== undefined && `b.created_at < ${parameters.instant(s.createdBefore)}`,
  ];
  // A planner does not carry a range across a join, and would read `body` from its start for every page.
  return conditions.some(Boolean) ? [...conditions, ...idBounds('b.id', parameters, s)] : [];
}

function idBounds(column: string, parameters: Parameters, s: Selection): Condition[] {
  return [
    s.idAbove && `${column} > ${parameters.id(s.idAbove)}`,
    s.idBelow && `${column} < ${parameters.id(s.idBelow)}`,
    s.idAtMost && `${column} <= ${parameters.id(s.idAtMost)}`,
  ];
}

import type { Kind, Table, Value } from './tables';

/**
 * What a read is for, which decides how it treats a row that another transaction is changing. Only SQL Server without
 * read-committed snapshot takes locks to read. The other databases read a snapshot, and ignore the purpose.
 *
 * With no purpose, a read waits for the other transaction. That is always correct, so give a purpose only to a read that
 * must not queue behind an application's open transaction:
 *
 * - `'background'` is for polls, sweeps and reports. It passes over the row, which the next run will see.
 * - `'candidates'` is for a search that must miss no row, and whose findings a lock or a later read will confirm. It sees
 *   the uncommitted change.
 */
export type ReadPurpose = 'background' | 'candidates';

/**
 * The few parts in which shared statements differ between databases. The rest of each statement is standard SQL. An
 * instance serves one statement, and gathers that statement's parameters.
 */
export interface Sql {
  /** The database's clock. */
  readonly now: string;
  /** A test that this connection cannot write. */
  readonly isReadOnly: string;
  /** A test that the schema has this version or a later one. A role that may only enqueue can evaluate it. */
  hasVersion(version: number): string;
  /** A table for a FROM clause, which the server may search in any way. */
  scan(table: Table, alias: string, purpose?: ReadPurpose): string;
  /** A table for a FROM clause, whose rows the statement finds by the first column of an index. */
  lookup(table: Table, alias: string, purpose?: ReadPurpose): string;
  /** A value, as a parameter or an escaped literal. */
  value(kind: Kind, value: Value): string;
  /** A test that a column holds exactly this text, in letter case and trailing spaces too. */
  equals(column: string, text: string): string;
  /** A test that a column holds one of any number of ids or names, which hold no control characters. */
  among(column: string, kind: 'id' | 'name', values: readonly string[]): string;
  /** A query for the rows that `query` gives for each of the values. */
  forEach(
    kind: 'id' | 'name' | 'integer',
    values: readonly (string | number)[],
    query: (value: string) => string,
  ): string;
  /** A limit on the rows of a query, which must follow an ORDER BY. */
  first(count: number, skipped?: number): string;
  /** A timestamp as milliseconds since the epoch, which may be rounded up. */
  millis(timestamp: string): string;
  /** A timestamp as milliseconds since the epoch, rounded down. */
  wholeMillis(timestamp: string): string;
  /** A timestamp that lies so many milliseconds after another. */
  plus(timestamp: string, milliseconds: string): string;
  /** A JSON column as text. */
  json(column: string): string;
  /** What to group a text column by, so that only texts that are exactly alike fall together. */
  exactly(column: string): string;
  /** The column by which the indexes of `pending` hold priorities, to order by. Either end may be the highest. */
  rank(alias: string): string;
  /** A text column in lower case. */
  lower(column: string): string;
  /** A test that holds for every unfinished message, locked or not. It may also hold for a message that has an outcome. */
  mayBePending(id: string): string;
}

/** A part of a WHERE clause. `false` and `undefined` stand for no condition, so that `value && test` can be written. */
export type Condition = string | false | undefined;

/** The name and expression of each column to read. */
export type Columns = Readonly<Record<string, string>>;

/** Counts are cast, since drivers give a 64-bit integer as text and a float as a number. */
export const COUNT = 'CAST(count(*) AS float)';

/** The number of rows for which a condition holds. */
export function countOf(condition: string): string {
  return `CAST(count(CASE WHEN ${condition} THEN 1 END) AS float)`;
}

/** A condition as 0 or 1, since SQL Server cannot select a boolean. */
export function flag(condition: string): string {
  return `CASE WHEN ${condition} THEN 1 ELSE 0 END`;
}

export function allOf(conditions: readonly Condition[]): string {
  return conditions.filter(Boolean).join(' AND ') || '1 = 1';
}

/**
 * A test that a column contains a text. Unlike LIKE it has no wildcards to escape. The replacement is longer than the
 * text and not empty, since SQL Server would not notice that a trailing space had been removed.
 */
export function contains(sql: Sql, column: string, text: string): string {
  return `replace(${column}, ${sql.value('text', text)}, ${sql.value('text', `${text}.`)}) <> ${column}`;
}

export function selectList(columns: Columns): string {
  return Object.entries(columns)
    .map(([name, expression]) => `${expression} AS "${name}"`)
    .join(', ');
}

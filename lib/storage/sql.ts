import type { Kind, Table, Value } from './columns';

/**
 * How a read treats a row that another transaction is changing. A database whose reads see a snapshot treats all three
 * alike. In one whose reads take locks, `committed` waits for it, `unlocked` passes over it, and `dirty` sees the change.
 */
export type Read = 'committed' | 'unlocked' | 'dirty';

/**
 * The little in which shared statements differ between databases; the rest of them is standard SQL. One of these serves
 * one statement, and gathers its parameters.
 */
export interface Sql {
  /** The database's clock. */
  readonly now: string;
  /** A test that this connection cannot write. */
  readonly isReadOnly: string;
  /** A test that the schema has this version or a later one. A role that may only enqueue can evaluate it. */
  hasVersion(version: number): string;
  /** A table to search. */
  scan(table: Table, alias: string, read: Read): string;
  /** A table in which rows are looked up by the first column of an index. */
  lookup(table: Table, alias: string, read: Read): string;
  value(kind: Kind, value: Value): string;
  /** A test that a column holds exactly this text. */
  equals(column: string, text: string): string;
  /** A test that a column holds one of any number of ids or names, which hold no control characters. */
  among(column: string, kind: 'id' | 'name', values: readonly string[]): string;
  /** A query for the rows that `query` gives for each of the values. */
  forEach(
    kind: 'id' | 'name' | 'integer',
    values: readonly (string | number)[],
    query: (value: string) => string,
  ): string;
  /** Follows an ORDER BY. */
  first(count: number, skipped?: number): string;
  /** A timestamp as milliseconds since the epoch. */
  millis(timestamp: string): string;
  /** The same, but never rounded up. */
  wholeMillis(timestamp: string): string;
  plus(timestamp: string, milliseconds: string): string;
  /** A JSON column as text. */
  json(column: string): string;
  /** What to group by, so that only texts that are exactly alike fall together. */
  exactly(column: string): string;
  /** The column by which the indexes of `pending` hold priorities, to order by. Either end may be the highest. */
  rank(alias: string): string;
  /** A text column in lower case. */
  lower(column: string): string;
  /** A test that holds for every unfinished message, locked or not. It may also hold for one that has an outcome. */
  mayBePending(id: string): string;
}

export type Condition = string | false | undefined;

/** Drivers give a 64-bit integer as text, and a float as a number. */
export const COUNT = 'CAST(count(*) AS float)';

export function countOf(condition: string): string {
  return `CAST(count(CASE WHEN ${condition} THEN 1 END) AS float)`;
}

/** A test as 0 or 1. */
export function flag(condition: string): string {
  return `CASE WHEN ${condition} THEN 1 ELSE 0 END`;
}

export function allOf(conditions: readonly Condition[]): string {
  return conditions.filter(Boolean).join(' AND ') || '1 = 1';
}

/** A select list, from the name and expression of each column. */
export function selectList(columns: Readonly<Record<string, string>>): string {
  return Object.entries(columns)
    .map(([name, expression]) => `${expression} AS "${name}"`)
    .join(', ');
}

import type { Sql } from './sql';
import type { RowOf, Table, Value } from './tables';

export type Row = Readonly<Record<string, Value>>;

/**
 * A change to one or more rows of a table, as data that any dialect can turn into SQL. All its rows have the same
 * columns. Every action but an insert finds each row by the first column of the table's definition.
 */
export interface Write {
  /** `replace` writes whole rows, whether or not they exist. The caller must hold a lock that keeps other writers away. */
  readonly action: 'insert' | 'replace' | 'update' | 'delete';
  readonly table: Table;
  readonly rows: readonly Row[];
  /** For a delete: another column by which to find the rows. It must lead an index. */
  readonly by?: string;
  /** For an update or a delete: a further condition on each row, which is called `t`. */
  readonly where?: (sql: Sql) => string;
}

/** The value of a `fromNow` column that stands for the database's current time. */
export const NOW = 0;

function writeOf(action: Write['action']) {
  return <T extends Table>(table: T, row: RowOf<T>): Write => ({ action, table, rows: [row as Row] });
}

export const insert = writeOf('insert');
export const replace = writeOf('replace');
export const update = writeOf('update');
export const remove = writeOf('delete');

/**
 * The kinds of value that shared statements send, which each dialect maps to its own types. A `name` has at most 255
 * characters and compares exactly. An `instant` is given in milliseconds since the epoch, and a `fromNow` in
 * milliseconds from the database's current time.
 */
export type Kind = 'id' | 'name' | 'text' | 'json' | 'integer' | 'flag' | 'instant' | 'fromNow';

export type Value = string | number | boolean | null;

/** What the dialects must know of a table in order to lock and write its rows. The table itself is made in `schema/`. */
export interface TableDefinition {
  /** The columns that shared code writes, or finds rows by. Rows are found by the first, unless a write names another. */
  readonly columns: Readonly<Record<string, Kind>>;
  /**
   * A column that is in no index, which a table needs if its rows are ever locked. SQL Server locks a row by writing to
   * this column, and MySQL tests it to make the server read the row and not just an index. Default: the last column.
   */
  readonly unindexed?: string;
  /** A column that the database fills with rising numbers. */
  readonly counter?: string;
  /** Whether the testing kit's `clear()` keeps the rows, because a worker writes them only when it starts. */
  readonly survivesClear?: true;
}

export type TableDefinitions = Readonly<Record<string, TableDefinition>>;

const CORE_TABLES = {
  pending: {
    columns: {
      id: 'id',
      available_at: 'fromNow',
      priority: 'integer',
      attempts: 'integer',
      parked: 'flag',
      recovered: 'flag',
      charged: 'flag',
      token: 'id',
      lease_until: 'instant',
      stream: 'name',
      type: 'name',
      owner: 'name',
      key: 'name',
      ordering_key: 'name',
      group_id: 'id',
    },
    unindexed: 'attempts',
  },
  outcome: {
    columns: {
      id: 'id',
      finished_at: 'fromNow',
      attempts: 'integer',
      state: 'name',
      stream: 'name',
      type: 'name',
      error_name: 'text',
      error_message: 'text',
      blocks_key: 'name',
    },
    unindexed: 'attempts',
  },
  body: { columns: { id: 'id', stream: 'name' }, unindexed: 'priority' },
  attempt_error: {
    columns: {
      message_id: 'id',
      failed_at: 'fromNow',
      attempt: 'integer',
      instance_id: 'name',
      name: 'text',
      message: 'text',
      stack: 'text',
    },
    counter: 'number',
  },
  nudge: { columns: { stream: 'name', ordering_key: 'name' }, counter: 'position' },
  cancel_request: { columns: { message_id: 'id' }, counter: 'number' },
  paused_stream: { columns: { stream: 'name', paused_at: 'fromNow' } },
  instance: { columns: { boot_id: 'id', details: 'json' } },
  idempotency_key: { columns: { id: 'id' }, unindexed: 'message_id' },
  schema_version: { columns: { version: 'integer' }, survivesClear: true },
} as const satisfies TableDefinitions;

type CoreTables = typeof CORE_TABLES;

/** Every table, by name. A feature adds its own with `declare module`, beside its `StorageExtension`. */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type
export interface Tables extends CoreTables {}

export type Table = keyof Tables;

/** Some columns of a row of this table. */
export type RowOf<T extends Table> = { readonly [Column in keyof Tables[T]['columns']]?: Value };

const definitions = new Map<string, TableDefinition>(Object.entries(CORE_TABLES));

/** Makes a feature's tables known to the dialects. */
export function addTables(tables: TableDefinitions): void {
  for (const [name, definition] of Object.entries(tables)) definitions.set(name, definition);
}

/** The names of our tables. They are listed, since the schema may hold tables of the application's too. */
export function allTables(): Table[] {
  return [...definitions.keys()] as Table[];
}

/** The tables that the testing kit's `clear()` empties. */
export function clearedTables(): Table[] {
  return allTables().filter((table) => !definitionOf(table).survivesClear);
}

export function definitionOf(table: Table): TableDefinition {
  return definitions.get(table)!;
}

export function kindOf(table: Table, column: string): Kind {
  return definitionOf(table).columns[column]!;
}

/** The column by which the table's rows are found. */
export function keyOf(table: Table): string {
  return Object.keys(definitionOf(table).columns)[0]!;
}

export function unindexedColumnOf(table: Table): string {
  const { columns, unindexed } = definitionOf(table);
  return unindexed ?? Object.keys(columns).at(-1)!;
}

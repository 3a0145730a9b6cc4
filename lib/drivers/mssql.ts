// The parts of mssql and tedious that are used and that their typings leave out.
import type { EventEmitter } from 'node:events';
import type { config, ConnectionPool, Request, Transaction as PublicTransaction } from 'mssql';

export type Mssql = typeof import('mssql');

/** A connection of tedious. */
export interface Connection extends EventEmitter {
  readonly config: { readonly options: { columnNameReplacer?: unknown; camelCaseColumns?: boolean } };
  /** tedious keeps these two from the server's notices of transactions that begin and end. */
  readonly inTransaction: boolean;
  currentTransactionDescriptor(): Buffer;
  /** The pool of mssql ends a connection with this flag instead of lending it again. */
  hasError?: boolean;
  close(): void;
}

/** A transaction has its connection from when it has begun until it ends. */
export type Transaction = PublicTransaction & { readonly _acquiredConnection?: Connection | null };

export type Pool = ConnectionPool & {
  readonly config: config;
  acquire(requester: object): Promise<Connection>;
  release(connection: Connection): void;
};

/** Sends one request on a connection that is ours for the moment. */
export type Run = <T>(use: (request: Request) => Promise<T>) => Promise<T>;

/** The values of a batch. `{ id }` is `@id` in its text. */
export type Parameters = Record<string, string | number | boolean | null | undefined>;

/** By the numbers that tedious gives them. */
const ISOLATION_LEVELS = [
  undefined,
  'READ UNCOMMITTED',
  'READ COMMITTED',
  'REPEATABLE READ',
  'SERIALIZABLE',
  'SNAPSHOT',
];

/** The longest text that is not a large object to the server. */
const SHORT_TEXT = 4000;

/** The isolation level that the pool's options give a new connection. */
export function configuredIsolation(pool: Pool): string {
  return ISOLATION_LEVELS[pool.config.options?.connectionIsolationLevel ?? 0] ?? 'READ COMMITTED';
}

/** Sends requests on a connection that was acquired from `pool`. */
export function runOn(mssql: Mssql, pool: Pool, connection: Connection): Run {
  return (use) => withPlainResults(mssql, connection, new mssql.Request(poolOfOne(pool, connection)), use);
}

/** Runs a batch, and resolves with its last result set. */
export async function sendBatch<Row>(
  { Bit, Float, Int, MAX, NVarChar }: Mssql,
  request: Request,
  sql: string,
  parameters: Parameters = {},
): Promise<Row[]> {
  for (const [name, value = null] of Object.entries(parameters)) {
    if (typeof value === 'boolean') request.input(name, Bit, value);
    else if (typeof value === 'number') request.input(name, isInt32(value) ? Int : Float, value);
    // Text has one of two fixed lengths, since the server keeps a plan for each length that it sees.
    else request.input(name, NVarChar((value?.length ?? 0) > SHORT_TEXT ? MAX : SHORT_TEXT), value);
  }
  const { recordsets } = await request.query<Row[]>(sql);
  return [...((recordsets as Row[][]).at(-1) ?? [])];
}

function isInt32(value: number): boolean {
  return Number.isInteger(value) && value >= -(2 ** 31) && value < 2 ** 31;
}

/** Lets a connection finish its transaction, and has its pool end it before it is used again. */
export function evictOnRelease(connection: Connection): void {
  connection.hasError = true;
}

/**
 * A request takes its connection from a pool. This stands in for the pool, and always hands out the same connection.
 */
function poolOfOne(pool: Pool, connection: Connection): Pool {
  const acquire = (_: unknown, use: (...args: unknown[]) => void): void => use(null, connection, pool.config);
  return { connected: true, config: pool.config, acquire, release: () => undefined } as unknown as Pool;
}

/** Turns off, for one request, whatever the application has set that would change the shape of our results. */
export async function withPlainResults<T>(
  mssql: Mssql,
  connection: Connection | undefined,
  request: Request,
  use: (request: Request) => Promise<T>,
): Promise<T> {
  Object.assign(request, { stream: false, arrayRowMode: false });
  if (mssql.valueHandler?.size) skipValueHandlers(request);
  const options = connection?.config.options;
  if (!options?.columnNameReplacer && !options?.camelCaseColumns) return use(request);
  const { columnNameReplacer, camelCaseColumns } = options;
  Object.assign(options, { columnNameReplacer: undefined, camelCaseColumns: false });
  try {
    return await use(request);
  } finally {
    Object.assign(options, { columnNameReplacer, camelCaseColumns });
  }
}

/** Value handlers are global, and mssql picks one by a column's type. So the types are taken off the columns. */
function skipValueHandlers(request: Request): void {
  const internals = request as unknown as { _setCurrentRequest(inner: EventEmitter): unknown };
  const setCurrentRequest = internals._setCurrentRequest.bind(request);
  internals._setCurrentRequest = (inner) =>
    setCurrentRequest(
      inner.prependListener('row', (columns: { metadata: object }[]) => {
        for (const column of columns) column.metadata = { ...column.metadata, type: undefined };
      }),
    );
}

/** Ends a connection at once. The server rolls back what the connection held, and the pool drops it. */
export function destroyConnection(connection: Connection): void {
  connection.on('error', () => undefined).close();
}

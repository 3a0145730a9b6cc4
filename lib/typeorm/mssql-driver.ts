import type { EventEmitter } from 'node:events';
import type { config, ConnectionPool, Request, Transaction } from 'mssql';
import type { DataSource, QueryRunner } from 'typeorm';
import { hasNumber, READ_ONLY } from '../drivers/mssql-errors';
import { changedInternals, missingPool, requireMethods } from './assumptions';

// The parts of TypeORM, mssql and tedious that are used and that their typings leave out.

/** Taking `mssql` from TypeORM's driver means that we never load it ourselves. */
export interface Driver {
  readonly master?: Pool;
  readonly mssql: typeof import('mssql');
}

/** A connection of tedious. */
export interface Connection extends EventEmitter {
  readonly config: { readonly options: { columnNameReplacer?: unknown; camelCaseColumns?: boolean } };
  /** The pool of mssql ends such a connection when its turn comes, in place of lending it. */
  hasError?: boolean;
  close(): void;
}

export type Pool = ConnectionPool & {
  readonly config: config;
  acquire(requester: object): Promise<Connection>;
  release(connection: Connection): void;
};

export type Runner = QueryRunner & {
  /** A connection takes one request at a time, so TypeORM's own queries queue here. */
  readonly lock: { acquire(): Promise<() => void> };
  readonly databaseConnection?: (Transaction & { readonly _acquiredConnection?: Connection | null }) | null;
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

const checked = new WeakSet<Pool>();

export function mssqlOf(dataSource: DataSource): Driver['mssql'] {
  return (dataSource.driver as unknown as Driver).mssql;
}

/** The application's pool of connections to the primary. Each is checked once, and `initialize()` makes a new one. */
export function mssqlPool(dataSource: DataSource): Pool {
  const driver = dataSource.driver as unknown as Driver;
  const pool = driver.master;
  if (!pool) throw missingPool(driver, dataSource.isInitialized);
  if (checked.has(pool)) return pool;
  requireMethods('TypeORM', 'driver.mssql', driver.mssql, ['ConnectionPool', 'Request']);
  requireMethods('mssql', 'ConnectionPool', pool, ['acquire', 'release']);
  requireMethods('mssql', 'Request', driver.mssql.Request.prototype, ['_setCurrentRequest']);
  if (!pool.config) throw changedInternals('mssql', 'ConnectionPool.config is gone');
  checked.add(pool);
  return pool;
}

/** The isolation level that the pool's options give a new connection. */
export function configuredIsolation(pool: Pool): string {
  return ISOLATION_LEVELS[pool.config.options?.connectionIsolationLevel ?? 0] ?? 'READ COMMITTED';
}

/** Requests on a connection that was acquired from `pool`. */
export function runOn(dataSource: DataSource, pool: Pool, connection: Connection): Run {
  const mssql = mssqlOf(dataSource);
  return (use) => plainly(mssql, connection, new mssql.Request(pinned(pool, connection)), use);
}

/** Sends one request in a runner's transaction, after the queries that already wait on that runner. */
export async function requestOn<T>(
  runner: QueryRunner,
  use: (request: Request) => Promise<T>,
  assertLive?: () => void,
): Promise<T> {
  const { lock } = runner as Runner;
  requireMethods('TypeORM', 'queryRunner.lock', lock, ['acquire']);
  const release = await lock.acquire();
  const transaction = (runner as Runner).databaseConnection;
  // There is no connection if the server has ended the transaction. The request then fails with the driver's error.
  const connection = transaction?._acquiredConnection ?? undefined;
  try {
    assertLive?.();
    requireMethods('TypeORM', 'queryRunner.databaseConnection', transaction, ['request']);
    return await plainly(mssqlOf(runner.connection), connection, transaction!.request(), use);
  } catch (error) {
    if (connection && hasNumber(error, [READ_ONLY])) retireMssql(connection);
    throw error;
  } finally {
    release();
  }
}

/** Runs a batch, and resolves with its last result set. */
export async function sendBatch<Row>(
  { Bit, Float, Int, MAX, NVarChar }: Driver['mssql'],
  request: Request,
  sql: string,
  parameters: Parameters = {},
): Promise<Row[]> {
  for (const [name, value = null] of Object.entries(parameters)) {
    if (typeof value === 'boolean') request.input(name, Bit, value);
    else if (typeof value === 'number') request.input(name, value === (value | 0) ? Int : Float, value);
    // Text has one of two fixed lengths, since the server keeps a plan for each length that it sees.
    else request.input(name, NVarChar((value?.length ?? 0) > SHORT_TEXT ? MAX : SHORT_TEXT), value);
  }
  const { recordsets } = await request.query<Row[]>(sql);
  return [...((recordsets as Row[][]).at(-1) ?? [])];
}

/** Lets a connection finish its transaction, and has its pool end it before it is used again. */
export function retireMssql(connection: Connection): void {
  connection.hasError = true;
}

export function mssqlPoolSize(dataSource: DataSource): number {
  return mssqlPool(dataSource).config.pool?.max ?? 10;
}

/** Ends a runner's connection without waiting for what it is doing, which rolls back its transaction. */
export async function discardMssql(runner: QueryRunner): Promise<void> {
  if (runner.isReleased) return;
  await runner.release();
  const transaction = (runner as Runner).databaseConnection;
  if (!transaction) return;
  // Only the end of its transaction gives a connection back to the pool, even when that end fails.
  const giveBack = (): Promise<unknown> => transaction.rollback().catch((error: unknown) => error);
  // It may still be waiting for the pool.
  transaction.once('begin', () => void giveBack());
  if (!transaction._acquiredConnection) return;
  sever(transaction._acquiredConnection);
  // The request that was cut off takes a few turns to fail.
  for (let turns = 0; transaction._acquiredConnection && turns < 100; turns++) await giveBack();
}

/** Stands where a request expects its pool, and always hands it the one connection. */
function pinned(pool: Pool, connection: Connection): Pool {
  const acquire = (_: unknown, use: (...args: unknown[]) => void): void => use(null, connection, pool.config);
  return { connected: true, config: pool.config, acquire, release: () => undefined } as unknown as Pool;
}

/** Turns off, for one request, whatever the application has set that would change the shape of our results. */
async function plainly<T>(
  mssql: Driver['mssql'],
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

/** Value handlers are global, and mssql picks one by a column's type. So it is shown rows whose columns have none. */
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

/** Ends a connection at once. The server rolls back what it held, and its pool drops it. */
export function sever(connection: Connection): void {
  connection.on('error', () => undefined).close();
}

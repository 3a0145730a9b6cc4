import type { Request } from 'mssql';
import type { DataSource, QueryRunner } from 'typeorm';
import { changedInternals, requireFields, requireMethods } from '../drivers/internals';
import { evictOnRelease, withPlainResults, type Mssql, type Pool, type Transaction } from '../drivers/mssql';
import { hasNumber, READ_ONLY } from '../drivers/mssql-errors';
import { connectionOf, missingPool } from './internals';

/**
 * The parts of TypeORM's SqlServerDriver that are used. Taking `mssql` from it means that we never load it ourselves.
 */
interface Driver {
  readonly master?: Pool;
  readonly mssql: Mssql;
}

type Runner = QueryRunner & {
  /** A connection takes one request at a time, so TypeORM's own queries queue here. */
  readonly lock: { acquire(): Promise<() => void> };
};

const checked = new WeakSet<Pool>();

const driverOf = (dataSource: DataSource): Driver => dataSource.driver as unknown as Driver;

export function mssqlOf(dataSource: DataSource): Mssql {
  return driverOf(dataSource).mssql;
}

/**
 * The application's pool of connections to the primary. Each pool is checked once, and `initialize()` makes a new one.
 */
export function mssqlPool(dataSource: DataSource): Pool {
  const driver = driverOf(dataSource);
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

export function mssqlPoolSize(dataSource: DataSource): number {
  return mssqlPool(dataSource).config.pool?.max ?? 10;
}

export function isMssqlConnected(dataSource: DataSource): boolean {
  return Boolean(driverOf(dataSource).master?.connected);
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
  const transaction = connectionOf<Transaction>(runner);
  // There is no connection if the server has ended the transaction. The request then fails with the driver's error.
  const connection = transaction?._acquiredConnection ?? undefined;
  try {
    assertLive?.();
    requireMethods('TypeORM', 'queryRunner.databaseConnection', transaction, ['request']);
    const result = await withPlainResults(mssqlOf(runner.connection), connection, transaction!.request(), use);
    // mssql sets this field only once the transaction has begun, which the request's success has just shown.
    requireFields('mssql', 'Transaction', transaction, ['_acquiredConnection']);
    return result;
  } catch (error) {
    if (connection && hasNumber(error, [READ_ONLY])) evictOnRelease(connection);
    throw error;
  } finally {
    release();
  }
}

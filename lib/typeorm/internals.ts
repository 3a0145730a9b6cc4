// The private members that all of TypeORM's drivers have in common. lib/drivers/internals.ts says why they are checked.
import type { QueryRunner } from 'typeorm';
import { ConfigurationError } from '../contracts/errors';
import { changedInternals, requireFields } from '../drivers/internals';

/** The error for a driver with no `master`, where it keeps the primary's pool from `initialize()` until `destroy()`. */
export function missingPool(driver: { readonly master?: unknown }, isInitialized: boolean): ConfigurationError {
  return isInitialized && !('master' in driver) ? changedInternals('TypeORM', 'driver.master is gone') : notConnected();
}

export function notConnected(): ConfigurationError {
  return new ConfigurationError('The DataSource is not connected. Await dataSource.initialize() first.');
}

/** 1 in a transaction, and 1 more for each savepoint. */
export function transactionDepth(runner: QueryRunner): number {
  return (runner as unknown as { transactionDepth: number }).transactionDepth;
}

export function requireTransactionDepth(runner: QueryRunner): void {
  requireFields('TypeORM', 'queryRunner', runner, ['transactionDepth']);
}

/** The driver's own connection, or on SQL Server its transaction. A runner has none until it has connected. */
export function connectionOf<Connection>(runner: QueryRunner): Connection | undefined {
  return (runner as { databaseConnection?: Connection | null }).databaseConnection ?? undefined;
}

/** The same for a runner that is known to have connected. */
export function requireConnection<Connection>(connected: QueryRunner): Connection {
  const connection = connectionOf<Connection>(connected);
  if (connection) return connection;
  throw changedInternals('TypeORM', 'queryRunner.databaseConnection is gone');
}

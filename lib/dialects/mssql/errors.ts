import { NoTransactionError } from '../../core/errors';
import { missingSchema } from '../../storage/store';

interface DriverError {
  readonly code?: string;
  /** Set only if the server raised it. */
  readonly number?: number;
  readonly precedingErrors?: readonly DriverError[];
}

export const LOCK_TIMEOUT = 1222;

/** Raised by our own batches for a deadlock on an application lock. */
export const LOCK_DEADLOCK = 51205;

/** Raised by our own batches when the tables are missing, or hidden from this login. */
export const NO_SCHEMA = 50208;

/** With it: invalid object name, and no such function. */
const UNDEFINED_OBJECT = [NO_SCHEMA, 208, 4121];

/** The work was refused or rolled back: a deadlock victim, a scan that lost its place, and Azure's limits and moves. */
const NOT_APPLIED = [1205, LOCK_DEADLOCK, 601, 615, 926, 4060, 4221, 10928, 10929, 40501, 40613, 49918, 49919, 49920];

/** A failover, a shutdown, a killed session, a full or read-only database. The work may have been committed. */
const SERVER_TROUBLE = [596, 701, 976, 983, 1105, 1204, 3906, 6005, 9002, 40143, 40197, 40540];

/** One failure can raise several errors, and the driver rejects with the last. */
export function hasNumber(error: unknown, numbers: readonly number[]): boolean {
  const last = error as DriverError;
  return [last, ...(last.precedingErrors ?? [])].some(({ number }) => numbers.includes(number ?? 0));
}

/** Whether a transaction of our own can be run again without doing anything twice. */
export function canRepeat(error: unknown): boolean {
  return hasNumber(error, NOT_APPLIED);
}

export function isTransient(error: unknown): boolean {
  return (error as DriverError).number === undefined || canRepeat(error) || hasNumber(error, SERVER_TROUBLE);
}

export function explain(error: unknown, schemaName: string): unknown {
  if (hasNumber(error, UNDEFINED_OBJECT)) return missingSchema(schemaName, error);
  // TypeORM still shows such a transaction as active. Queries take turns, so only its end can be in progress.
  if (!['ENOTBEGUN', 'EREQINPROG'].includes((error as DriverError).code ?? '')) return error;
  const message = 'The transaction has ended. SQL Server rolls one back by itself after a deadlock and some errors.';
  return new NoTransactionError(message, { cause: error });
}

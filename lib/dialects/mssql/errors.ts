import { hasNumber, READ_ONLY, TROUBLE } from '../../drivers/mssql-errors';
import { DeadlineError } from '../../support/waiting';

export interface DriverError extends Error {
  readonly code?: string;
  /** Set only if the server raised the error. */
  readonly number?: number;
  readonly precedingErrors?: readonly DriverError[];
  /** The driver's own error, once TypeORM's QueryFailedError has been made of it. */
  readonly driverError?: DriverError;
  readonly originalError?: DriverError;
  readonly errors?: readonly DriverError[];
  readonly info?: DriverError;
}

export const LOCK_TIMEOUT = 1222;

/** Raised by our own batches for a deadlock on an application lock. */
export const LOCK_DEADLOCK = 51205;

/** Raised by our own batches when the tables are missing, or hidden from this login. */
export const NO_SCHEMA = 50208;

/**
 * The work was refused or rolled back: a deadlock victim, a scan that lost its place, a procedure that an upgrade
 * altered as it ran, and Azure's limits and moves.
 */
const NOT_APPLIED = [
  1205,
  LOCK_DEADLOCK,
  601,
  615,
  926,
  2801,
  4060,
  4221,
  10928,
  10929,
  40501,
  40613,
  49918,
  49919,
  49920,
];

/** The codes with which the driver rejects a request whose connection has broken, been closed or stayed silent. */
const CONNECTION_LOST = [
  'ESOCKET',
  'ECONNRESET',
  'EPIPE',
  'ETIMEDOUT',
  'ETIMEOUT',
  'ECLOSE',
  'ECONNCLOSED',
  'EINVALIDSTATE',
];

/** Whether a transaction of our own can be run again without doing anything twice. */
export function canRepeat(error: unknown): boolean {
  return hasNumber(error, NOT_APPLIED);
}

/** Whether the connection leads to a database that takes no writes, such as the old primary after a failover. */
export function isReadOnly(error: unknown): boolean {
  return hasNumber(error, [READ_ONLY]);
}

/**
 * Azure refuses logins while it moves a database. tedious leaves out the number that would tell that from a bad
 * password.
 */
export function isLoginRefused(error: unknown): boolean {
  return (error as DriverError).code === 'ELOGIN';
}

/** Whether the same write may succeed later. An error that is not known here is taken to be permanent. */
export function isTransient(error: unknown): boolean {
  return isUnreachable(error) || canRepeat(error) || hasNumber(error, [LOCK_TIMEOUT, ...TROUBLE]);
}

function isUnreachable(thrown: unknown): boolean {
  const error = (thrown as DriverError).driverError ?? (thrown as DriverError);
  // The pool's timeout for a connection has neither a code nor a name.
  if (error instanceof DeadlineError || error.constructor.name === 'TimeoutError') return true;
  // A socket that breaks during a request is reported as a failed request, with the socket's error inside.
  const codes = [error.code, error.originalError?.info?.code];
  return error.name === 'ConnectionError' || CONNECTION_LOST.some((code) => codes.includes(code));
}

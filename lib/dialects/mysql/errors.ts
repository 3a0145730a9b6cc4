import { ValidationError } from '../../contracts/errors';
import { DeadlineError } from '../../support/waiting';
import { DEADLOCK, READ_ONLY, TROUBLE } from '../../drivers/mysql-errors';

export interface DriverError extends Error {
  readonly errno?: number;
  /** Set only if the server raised the error. */
  readonly sqlState?: string;
  sqlMessage?: string;
  /** Set by the driver if the connection could not be made, or has been lost. */
  readonly fatal?: boolean;
}

/** The statement was ended by KILL QUERY. */
export const INTERRUPTED = 1317;
/** The user lacks a right on a table or a procedure. */
export const DENIED = [1142, 1370];
/** Too many connections, a login or database that is refused, and a statement that was killed or timed out. */
const REFUSED = [1040, 1203, 1226, 1044, 1045, 1049, 1129, 1130, INTERRUPTED, 1969, 3024];

export function hasErrno(error: unknown, numbers: readonly number[]): boolean {
  return numbers.includes((error as DriverError | undefined)?.errno ?? 0);
}

/** Whether the connection leads to a server that takes no writes, such as the old primary after a failover. */
export function isReadOnly(error: unknown): boolean {
  return hasErrno(error, READ_ONLY);
}

export function isFromServer(error: unknown): boolean {
  return (error as DriverError | undefined)?.sqlState !== undefined;
}

/**
 * Whether the connection or the server has failed in a known way. Any other error may come from a row, and would recur.
 */
export function isTransient(error: unknown): boolean {
  if (isFromServer(error)) return hasErrno(error, [DEADLOCK, ...READ_ONLY, ...TROUBLE, ...REFUSED]);
  return error instanceof DeadlineError || (error as DriverError | undefined)?.fatal === true;
}

export function tooLarge(bytes: number, limit: number): ValidationError {
  return new ValidationError(
    `This takes a statement of ${bytes} bytes, and the server's max_allowed_packet is ${limit}. ` +
      'Raise that setting to 4/3 of the largest payload and some more, or send less.',
  );
}

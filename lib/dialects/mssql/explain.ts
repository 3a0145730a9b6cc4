import { NoTransactionError } from '../../contracts/errors';
import { hasNumber } from '../../drivers/mssql-errors';
import { missingSchema } from '../../storage/schema-version';
import { hideQuoted, queryFailed } from '../../typeorm/query-failed';
import { NO_SCHEMA, type DriverError } from './errors';

/** Our own check for the tables, invalid column name, invalid object name, no such procedure, and no such function. */
const UNDEFINED_OBJECT = [NO_SCHEMA, 207, 208, 2812, 4121];

/** The classes of mssql's errors. */
const DRIVER_ERRORS = ['ConnectionError', 'RequestError', 'TransactionError', 'MSSQLError'];

/** Where the server quotes a value: a duplicate key, text that is too long, and a conversion that failed. */
const QUOTED_VALUE = /(?<=The duplicate key value is |Truncated value: ).*|(?<= value )'.*'/s;

/**
 * Turns a driver's error into TypeORM's QueryFailedError, with no parameter in it. Any other error is left as it is.
 */
export function withoutValues(error: unknown, sql = ''): unknown {
  if (!DRIVER_ERRORS.includes((error as DriverError).name)) return error;
  hideValues(error as DriverError);
  return queryFailed(sql, error as DriverError);
}

function hideValues(error: DriverError | undefined): void {
  if (typeof error?.message !== 'string') return;
  hideQuoted(error, QUOTED_VALUE);
  [error.originalError, error.info, ...(error.precedingErrors ?? []), ...(error.errors ?? [])].forEach(hideValues);
}

/** What a caller gets in place of the driver's error. */
export function explain(thrown: unknown, schemaName: string): unknown {
  const error = withoutValues(thrown);
  if (hasNumber(error, UNDEFINED_OBJECT)) return missingSchema(schemaName, error);
  // These codes say that the transaction is over, or that another request is running. Queries run one at a time, so
  // that request can only be the transaction's end. TypeORM still shows such a transaction as active.
  if (!['ENOTBEGUN', 'EREQINPROG'].includes((error as DriverError).code ?? '')) return error;
  const message = 'The transaction has ended. SQL Server rolls one back by itself after a deadlock and some errors.';
  return new NoTransactionError(message, { cause: error });
}

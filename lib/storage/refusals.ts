import { SchemaError } from '../contracts/errors';

/** Where `pg`, `mysql2` and `mssql` say what the server has refused. */
interface DriverError {
  readonly code?: string;
  readonly sqlState?: string;
  readonly number?: number;
}

/** SQLSTATE classes: a missing right or object, and a statement that was cancelled or has timed out. */
const OF_THE_STATEMENT = /^(42|57)/;
const MSSQL_PERMISSION_DENIED = 229;

/** Whether the server has refused a statement for a reason that says nothing of the values in it. */
export function isUnrelatedToValues(error: unknown): boolean {
  const { code = '', sqlState = code, number } = Object(error) as DriverError;
  return error instanceof SchemaError || OF_THE_STATEMENT.test(sqlState) || number === MSSQL_PERMISSION_DENIED;
}

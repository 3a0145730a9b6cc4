import { missingSchema } from '../../storage/schema-version';
import { hideQuoted, queryFailed } from '../../typeorm/query-failed';
import { hasErrno, type DriverError } from './errors';

/** No such table, column or procedure, and a view that has lost its table. */
const UNDEFINED_OBJECT = [1146, 1054, 1305, 1356];
/** Where the server quotes a value: a duplicate key, a syntax error, and a conversion that failed. */
const QUOTED_VALUE = /(?<=Duplicate entry )'.*'(?= for key)|(?<= near )'.*|(?<= value: )'.*'/s;

/** What a caller gets in place of the driver's error. The statement has its values in it, so they are taken out. */
export function explain(thrown: unknown, sql: string, schemaName: string): Error {
  const error = thrown as DriverError;
  Reflect.deleteProperty(error, 'sql');
  hideQuoted(error, QUOTED_VALUE);
  error.sqlMessage &&= error.message;
  const withoutValues = sql.replace(/'[^']*'/g, '?').replace(/\?+/g, '?');
  const failed = queryFailed(withoutValues.slice(0, 2000), error);
  return hasErrno(error, UNDEFINED_OBJECT) ? missingSchema(schemaName, failed) : failed;
}

import { missingSchema } from '../../storage/schema-version';
import { queryFailed } from '../../typeorm/query-failed';
import type { DriverError } from './failures';

/** No such schema, table or function. */
const UNDEFINED_OBJECT = new Set(['3F000', '42P01', '42883']);
/** `detail` and `where` can quote a row with its payload. The pool adds `client`, which leads to the parameters. */
const REVEALING = ['detail', 'where', 'client'];

/** What a caller gets in place of the driver's error. */
export function explain(thrown: unknown, sql: string, schemaName: string): Error {
  const error = thrown as DriverError;
  for (const field of REVEALING) Reflect.deleteProperty(error, field);
  if (UNDEFINED_OBJECT.has(error.code ?? '')) return missingSchema(schemaName, queryFailed(sql, error));
  // An untranslatable character is known by the server's routine, since it shares its code with an error about JSON
  // escapes.
  if (error.routine !== 'report_untranslatable_char') return queryFailed(sql, error);
  const problem = `The database's encoding cannot store a character of this text (${error.message}).`;
  return queryFailed(sql, error, `${problem} Leave it out, or use a database that was created with ENCODING 'UTF8'.`);
}

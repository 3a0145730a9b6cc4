import { missingSchema } from '../../storage/schema-version';
import { queryFailed } from '../../typeorm/query-failed';
import type { DriverError } from './failures';

const UNDEFINED_OBJECT = new Set(['3F000', '42P01', '42883']);
/** The first two can quote the row, payload and all. The pool adds the third, which leads to the parameters. */
const REVEALING = ['detail', 'where', 'client'];

/** What a caller gets in place of the driver's error. */
export function explain(thrown: unknown, sql: string, schemaName: string): Error {
  const error = thrown as DriverError;
  for (const field of REVEALING) Reflect.deleteProperty(error, field);
  if (UNDEFINED_OBJECT.has(error.code ?? '')) return missingSchema(schemaName, queryFailed(sql, error));
  // Its code is shared with an error about JSON escapes.
  if (error.routine !== 'report_untranslatable_char') return queryFailed(sql, error);
  const problem = `The database's encoding cannot store a character of this text (${error.message}).`;
  return queryFailed(sql, error, `${problem} Leave it out, or use a database that was created with ENCODING 'UTF8'.`);
}

import { QueryFailedError } from 'typeorm';

/**
 * A driver's error as TypeORM would have thrown it, with its fields copied, but without the statement's parameters.
 * The caller must already have removed from the error whatever quotes those parameters.
 */
export function queryFailed(sql: string, driverError: Error, message = driverError.message): QueryFailedError {
  // TypeORM makes the message from toString(), which would put the name of the driver's class before it.
  const error = new QueryFailedError(sql, undefined, { ...driverError, toString: () => message } as Error);
  Reflect.deleteProperty(error, 'toString');
  return Object.assign(error, { message, driverError });
}

/** Takes a value that the server has quoted out of an error's message and stack. */
export function hideQuoted(error: Error, quoted: RegExp): void {
  const message = error.message.replace(quoted, '(hidden)');
  if (error.stack) error.stack = error.stack.replace(error.message, () => message);
  error.message = message;
}

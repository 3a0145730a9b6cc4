/** The database takes no writes, as the old primary after a failover. */
export const READ_ONLY = 3906;
/** A killed session, a failover, a shutdown, and a database that is full, read-only or out of memory. */
export const TROUBLE = [596, 701, 976, 983, 1105, 1204, READ_ONLY, 6005, 9002, 40143, 40197, 40501, 40540, 40613];

interface ServerError {
  readonly number?: number;
  readonly precedingErrors?: readonly ServerError[];
}

/** Whether the server raised one of these numbers. One failure can raise several errors, and mssql rejects with the last. */
export function hasNumber(error: unknown, numbers: readonly number[]): boolean {
  const last = error as ServerError;
  return [last, ...(last.precedingErrors ?? [])].some(({ number }) => numbers.includes(number ?? 0));
}

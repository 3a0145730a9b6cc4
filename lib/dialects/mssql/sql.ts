/** Compares by code unit, whatever the database's collation. Text columns of table variables need it too. */
export const BINARY = 'COLLATE Latin1_General_100_BIN2';

/** The type of a variable for a message type: the longest name, plus ':failed'. A variable can have no collation. */
export const TYPE_VARIABLE = 'nvarchar(207)';

/** The types of the columns that hold ids and tokens, names, and the application's own keys and ids. */
export const ID = `char(36) ${BINARY}`;
export const STREAM = `nvarchar(100) ${BINARY}`;
export const TYPE = `${TYPE_VARIABLE} ${BINARY}`;
export const LABEL = `nvarchar(255) ${BINARY}`;

/** Reads committed rows and passes over locked ones, with read-committed snapshot on or off. */
export const READ_OR_SKIP = 'READCOMMITTEDLOCK, READPAST, ROWLOCK';

/** Locks rows until the commit, and passes over those that someone else has locked. */
export const LOCK_OR_SKIP = 'UPDLOCK, READPAST, ROWLOCK';

/**
 * Locks rows, and waits for locked ones. UPDLOCK also holds a row's entry in the index of ids, so that two writers that
 * go by id cannot deadlock.
 */
export const LOCK_OR_WAIT = 'UPDLOCK, ROWLOCK';

/**
 * Waits for locked rows in a caller's transaction. The caller may be under SNAPSHOT, where UPDLOCK would make it work
 * on old versions of rows and miss newer ones.
 */
export const WAIT_IN_CALLER = 'READCOMMITTEDLOCK';

const DAY_MS = 86_400_000;

/** Declares `@now`. A batch reads the clock once. */
export function declareNow(schema: string): string {
  return `DECLARE @now datetime2(6) = ${schema}.[now]();`;
}

/**
 * Casts a text parameter to an id. Without the cast, the server would convert the column instead, and could not seek.
 */
export function asId(parameter: string): string {
  return `CAST(${parameter} AS char(36))`;
}

/** Equality that counts trailing spaces, which `=` ignores. Both sides must be nvarchar. */
export function same(left: string, right: string): string {
  return `(${left} = ${right} AND DATALENGTH(${left}) = DATALENGTH(${right}))`;
}

/** Reads a datetime2 as milliseconds since the epoch, whatever the driver's `useUTC`. */
export function millis(timestamp: string): string {
  return `CAST(DATEDIFF_BIG(millisecond, CAST('1970-01-01' AS datetime2(6)), ${timestamp}) AS float)`;
}

/** Adds milliseconds in two steps, since DATEADD takes an int, which holds only 24 days of them. */
export function plus(timestamp: string, milliseconds: string): string {
  const amount = `CAST(${milliseconds} AS bigint)`;
  return `DATEADD(millisecond, CAST(${amount} % ${DAY_MS} AS int), DATEADD(day, CAST(${amount} / ${DAY_MS} AS int), ${timestamp}))`;
}

/** An instant as text for {@link asInstant}. A bound Date would be rounded to 3 ms and moved by the time zone. */
export function instant(value: number | string): string {
  return new Date(value).toISOString().slice(0, -1);
}

export function asInstant(parameter: string): string {
  return `CAST(${parameter} AS datetime2(6))`;
}

import type { Connection } from './connection';

/** The database's time, in milliseconds since the epoch. */
export async function readClock(connection: Connection): Promise<number> {
  const [row] = await connection.select<{ now: number }>((sql) => `SELECT ${sql.millis(sql.now)} AS "now"`);
  return row!.now;
}

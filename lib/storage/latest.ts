import { compare } from '../support/text';
import type { Connection } from './connection';
import type { Sql } from './sql';

/**
 * Finds the rows that a caller's transaction should act on, in the order of their ids. Those are the rows that it sees,
 * which include its own, together with the rows that have committed since its snapshot began.
 */
export async function selectWithLatest<Found extends { readonly id: string }>(
  connection: Connection,
  build: (sql: Sql) => string,
): Promise<Found[]> {
  const seen = await connection.select<Found>(build);
  const latest = (await connection.selectLatest?.<Found>(build)) ?? [];
  const byId = new Map([...seen, ...latest].map((row) => [row.id, row]));
  return [...byId.values()].sort((a, b) => compare(a.id, b.id));
}

/**
 * Finds rows that only workers write, so that a caller's transaction has none of its own. On MySQL the read is made outside
 * that transaction, where under SERIALIZABLE it would lock the gaps into which workers insert.
 */
export async function selectCommitted<Found>(connection: Connection, build: (sql: Sql) => string): Promise<Found[]> {
  return (await connection.selectLatest?.<Found>(build)) ?? connection.select<Found>(build);
}

import type { Finished, Unfinished } from '../lifecycle/message';
import type { Enqueued } from '../lifecycle/retry';
import type { Columns, Connection, Lock } from './dialect';
import { flag, type Sql } from './sql';

// Locks the rows of messages, and reads them as the rules in lib/lifecycle want them. Each table is called `t`.

/** Which rows to lock, and any further columns to read. */
type Request = (sql: Sql) => Omit<Lock, 'table' | 'columns'> & { readonly columns?: Columns };

export const UNFINISHED: Columns = {
  id: 't.id',
  stream: 't.stream',
  type: 't.type',
  orderingKey: 't.ordering_key',
  attempts: 't.attempts',
  token: 't.token',
  owner: 't.owner',
  charged: 't.charged',
  recovered: 't.recovered',
};

const FINISHED: Columns = {
  id: 't.id',
  stream: 't.stream',
  type: 't.type',
  state: 't.state',
  blocksKey: 't.blocks_key',
};

export function lockUnfinished<More = unknown>(
  connection: Connection,
  request: Request,
): Promise<(Unfinished & More)[]> {
  return lockIn(connection, 'pending', UNFINISHED, request);
}

export function lockFinished<More = unknown>(connection: Connection, request: Request): Promise<(Finished & More)[]> {
  return lockIn(connection, 'outcome', FINISHED, request);
}

/** The columns that a retry needs. A message whose body is missing can be retried too, and then fails saying so. */
export function asEnqueued(sql: Sql): Record<keyof Enqueued, string> {
  const ofBody = (column: string): string =>
    `(SELECT b.${column} FROM ${sql.lookup('body', 'b', 'committed')} WHERE b.id = t.id)`;
  return { priority: `coalesce(${ofBody('priority')}, 0)`, orderingKey: ofBody('ordering_key') };
}

export function unclaimed(id: string, columns: Columns): Lock {
  return { table: 'pending', rows: [id], where: 't.token IS NULL', columns, ifLocked: 'wait' };
}

/** A test that no live worker holds the message. */
export function isWaiting(sql: Sql): string {
  return `(t.token IS NULL OR t.lease_until <= ${sql.now})`;
}

/** A test that a message has finished or is gone. One that is being changed just now has not. */
export function hasEnded(sql: Sql, id: string): string {
  const outcome = `SELECT o.id FROM ${sql.lookup('outcome', 'o', 'unlocked')} WHERE o.id = ${id}`;
  return `((${outcome}) IS NOT NULL OR NOT ${sql.mayBePending(id)})`;
}

export interface CancelRequested {
  readonly cancelRequested: 0 | 1;
}

export function cancelRequested(sql: Sql): Record<keyof CancelRequested, string> {
  const requests = sql.lookup('cancel_request', 'r', 'unlocked');
  return { cancelRequested: flag(`(SELECT min(r.number) FROM ${requests} WHERE r.message_id = t.id) IS NOT NULL`) };
}

function lockIn<Found>(
  connection: Connection,
  table: Lock['table'],
  columns: Columns,
  request: Request,
): Promise<Found[]> {
  return connection.lock((sql) => {
    const lock = request(sql);
    return { ...lock, table, columns: { ...columns, ...lock.columns } };
  });
}

import type { Finished, Unfinished } from '../lifecycle/message';
import type { Enqueued } from '../lifecycle/retry';
import type { Connection, Lock } from './connection';
import { flag, type Columns, type ReadPurpose, type Sql } from './sql';

// Locks the rows of messages, and reads them as the rules in lib/lifecycle want them. Each table is called `t`.

/** Which rows to lock, and any further columns to read. */
type LockRequest = (sql: Sql) => Omit<Lock, 'table' | 'columns'> & { readonly columns?: Columns };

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
  request: LockRequest,
): Promise<(Unfinished & More)[]> {
  return lockIn(connection, 'pending', UNFINISHED, request);
}

export function lockFinished<More = unknown>(
  connection: Connection,
  request: LockRequest,
): Promise<(Finished & More)[]> {
  return lockIn(connection, 'outcome', FINISHED, request);
}

/** The columns of `body` that a retry needs. A message whose body is missing can be retried too, and then fails saying so. */
export function asEnqueued(sql: Sql): Record<keyof Enqueued, string> {
  const ofBody = (column: string): string => `(SELECT b.${column} FROM ${sql.lookup('body', 'b')} WHERE b.id = t.id)`;
  return { priority: `coalesce(${ofBody('priority')}, 0)`, orderingKey: ofBody('ordering_key') };
}

/** The lock of {@link Connection.lockUnclaimed}, for a dialect that can take it as it takes any other. */
export function unclaimed(id: string, columns: Columns): Lock {
  return { table: 'pending', rows: [id], where: 't.token IS NULL', columns, ifLocked: 'wait' };
}

/** A test that no live worker holds the pending row `t`. */
export function isWaiting(sql: Sql): string {
  return `(t.token IS NULL OR t.lease_until <= ${sql.now})`;
}

/**
 * A test that a message has finished or is gone. By default it does not hold while another transaction is changing the
 * message.
 */
export function hasEnded(sql: Sql, id: string, purpose: ReadPurpose = 'background'): string {
  const outcome = `SELECT o.id FROM ${sql.lookup('outcome', 'o', purpose)} WHERE o.id = ${id}`;
  return `((${outcome}) IS NOT NULL OR NOT ${sql.mayBePending(id)})`;
}

export interface CancelRequested {
  readonly cancelRequested: 0 | 1;
}

/** The column of {@link CancelRequested}, for the message `t`. */
export function cancelRequested(sql: Sql): Record<keyof CancelRequested, string> {
  const requests = sql.lookup('cancel_request', 'r', 'background');
  return { cancelRequested: flag(`(SELECT min(r.number) FROM ${requests} WHERE r.message_id = t.id) IS NOT NULL`) };
}

function lockIn<Found>(
  connection: Connection,
  table: Lock['table'],
  columns: Columns,
  request: LockRequest,
): Promise<Found[]> {
  return connection.lock((sql) => {
    const lock = request(sql);
    return { ...lock, table, columns: { ...columns, ...lock.columns } };
  });
}

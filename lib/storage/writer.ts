import { randomUUID } from 'node:crypto';
import type { Change, Changes } from '../lifecycle/change';
import { eraseAttachments } from './attachments';
import { writeMessages } from './batches';
import { keyOf, type RowOf, type Table } from './columns';
import type { Connection, Connections, Row, Write } from './dialect';
import type { NewMessage } from './records';
import { uncount } from './tallies';

/** The value of a `fromNow` column for the database's now. */
export const NOW = 0;

function writeOf(action: Write['action']) {
  return <T extends Table>(table: T, row: RowOf<T>): Write => ({ action, table, rows: [row as Row] });
}

export const insert = writeOf('insert');
export const replace = writeOf('replace');
export const update = writeOf('update');
export const remove = writeOf('delete');

/** The rows that each change writes. */
const WRITES: { [Kind in keyof Changes]: (change: Changes[Kind]) => Write[] } = {
  wait: ({ id, attempts, recovered, delay, leavesGroup }) => {
    const unclaimed = {
      token: null,
      owner: null,
      lease_until: null,
      charged: false,
      ...(leavesGroup && { group_id: null }),
    };
    return [
      update('pending', { id, attempts, recovered, ...unclaimed, ...(delay !== null && { available_at: delay }) }),
    ];
  },
  finish: ({ id, stream, type, state, attempts, error, blocksKey }) => {
    const failure = { error_name: error?.name ?? null, error_message: error?.message ?? null, blocks_key: blocksKey };
    return [
      remove('pending', { id }),
      insert('outcome', { id, finished_at: NOW, attempts, state, stream, type, ...failure }),
    ];
  },
  recordError: ({ id, attempt, owner, error: { name, message, stack = null } }) => [
    insert('attempt_error', { message_id: id, failed_at: NOW, attempt, instance_id: owner, name, message, stack }),
  ],
  unblock: ({ id }) => [update('outcome', { id, state: 'Cancelled', blocks_key: null, finished_at: NOW })],
  revive: ({ id, stream, type, priority, orderingKey, parked }) => [
    remove('outcome', { id }),
    insert('pending', { id, available_at: NOW, priority, stream, type, ordering_key: orderingKey, parked }),
  ],
  makeDue: ({ id }) => [update('pending', { id, available_at: NOW })],
  charge: ({ id }) => [update('pending', { id, charged: true })],
  forgive: ({ id }) => [update('pending', { id, attempts: 1, charged: false, recovered: false })],
  fence: ({ id }) => [update('pending', { id, token: randomUUID(), lease_until: 0 })],
  dropKey: ({ id }) => [update('pending', { id, key: null })],
  requestCancel: ({ id }) => [insert('cancel_request', { message_id: id })],
  forgetCancel: ({ id }) => [remove('cancel_request', { message_id: id })],
  erase: ({ id, isFinished }) => [
    remove(isFinished ? 'outcome' : 'pending', { id }),
    remove('attempt_error', { message_id: id }),
    remove('cancel_request', { message_id: id }),
    remove('body', { id }),
  ],
  nudge: ({ stream, orderingKey }) => [insert('nudge', { stream, ordering_key: orderingKey })],
};

/**
 * Writes what the rules have decided, and the messages that follow from it, in the transaction that locked the rows.
 * Every change of a message's state comes through here but for the native claim and plain acknowledgement, so
 * this is the place for whatever must commit together with a finish.
 */
export async function applyChanges(
  connection: Connection,
  changes: readonly Change[],
  followUps: readonly NewMessage[] = [],
  more: readonly Write[] = [],
): Promise<void> {
  const erased = changes.flatMap((change) => (change.kind === 'erase' ? change.id : []));
  const leaving = changes.flatMap((change) => ('id' in change && removesOutcome(change) ? change.id : []));
  const attachments = erased.length > 0 ? eraseAttachments(erased) : [];
  const tallies = leaving.length > 0 ? await uncount(connection, leaving) : [];
  await writeRows(connection, [...changes.flatMap(writesOf), ...more, ...attachments, ...tallies]);
  await writeMessages(connection, followUps);
}

/** Joins the writes of one shape into a statement, and leaves out repeats, such as many nudges of one key. */
export async function writeRows(connection: Connection, writes: readonly Write[]): Promise<void> {
  const statements: Statement[] = [];
  for (const write of writes) {
    const columns = Object.keys(write.rows[0]!);
    let statement = statements.find((known) => hasShape(known, write, columns));
    if (!statement) statements.push((statement = { write, columns, rows: [] }));
    for (const row of write.rows) statement.rows.push(row);
  }
  if (statements.length > 0)
    await connection.write(statements.map((one) => ({ ...one.write, rows: distinctRows(one) })));
}

/** The rows of all the writes that are like the first. */
interface Statement {
  readonly write: Write;
  readonly columns: readonly string[];
  readonly rows: Row[];
}

function hasShape({ write, columns }: Statement, { action, table, where }: Write, others: readonly string[]): boolean {
  const isAlike = write.table === table && write.action === action && write.where === where;
  return isAlike && columns.length === others.length && columns.every((column, n) => column === others[n]);
}

/** Whole rows are compared only if their first column does not tell them apart, since they may be long. */
function distinctRows({ columns: [first], rows }: Statement): Row[] {
  if (new Set(rows.map((row) => row[first!])).size === rows.length) return rows;
  return [...new Map(rows.map((row) => [JSON.stringify(Object.values(row)), row])).values()];
}

/** Whether a finished message stops counting as what it was. */
function removesOutcome(change: Change): boolean {
  return change.kind === 'revive' || change.kind === 'unblock' || (change.kind === 'erase' && change.isFinished);
}

function writesOf<Kind extends keyof Changes>(change: { kind: Kind } & Changes[Kind]): Write[] {
  return WRITES[change.kind](change);
}

/** Deletes the row with this key, and resolves with whether there was one. */
export function removeIfPresent(
  connections: Connections,
  table: 'paused_stream' | 'subscription',
  key: string,
): Promise<boolean> {
  const column = keyOf(table);
  return connections.transaction(async (connection) => {
    const [found] = await connection.lock(() => ({
      table,
      rows: [key],
      columns: { [column]: `t.${column}` },
      ifLocked: 'wait',
    }));
    if (found) await writeRows(connection, [remove(table, { [column]: key })]);
    return found !== undefined;
  });
}

import { randomUUID } from 'node:crypto';
import type { Change, Changes } from '../lifecycle/change';
import { eraseAttachments } from './attachments';
import type { Connection } from './connection';
import { storageExtensions } from './extensions';
import type { NewMessage } from './records';
import { writeMessages } from './write-messages';
import { writeRows } from './write-rows';
import { insert, NOW, remove, update, type Write } from './writes';

/** The rows that each change writes. */
const WRITES: { [Kind in keyof Changes]: (change: Changes[Kind]) => Write[] } = {
  wait: ({ id, attempts, recovered, delay, leavesGroup }) => [
    update('pending', {
      id,
      attempts,
      recovered,
      token: null,
      owner: null,
      lease_until: null,
      charged: false,
      ...(leavesGroup && { group_id: null }),
      ...(delay !== null && { available_at: delay }),
    }),
  ],
  finish: ({ id, stream, type, state, attempts, error, blocksKey }) => [
    remove('pending', { id }),
    insert('outcome', {
      id,
      finished_at: NOW,
      attempts,
      state,
      stream,
      type,
      error_name: error?.name ?? null,
      error_message: error?.message ?? null,
      blocks_key: blocksKey,
    }),
  ],
  recordError: ({ id, attempt, owner, error: { name, message, stack = null } }) => [
    insert('attempt_error', { message_id: id, failed_at: NOW, attempt, instance_id: owner, name, message, stack }),
  ],
  cancelFinished: ({ id }) => [update('outcome', { id, state: 'Cancelled', blocks_key: null, finished_at: NOW })],
  revive: ({ id, stream, type, priority, orderingKey, parked }) => [
    remove('outcome', { id }),
    insert('pending', { id, available_at: NOW, priority, stream, type, ordering_key: orderingKey, parked }),
  ],
  makeDue: ({ id }) => [update('pending', { id, available_at: NOW })],
  charge: ({ id }) => [update('pending', { id, charged: true })],
  resetAttempts: ({ id }) => [update('pending', { id, attempts: 1, charged: false, recovered: false })],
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

/** What else must commit with some changes. */
export interface Accompanying {
  /** New messages, such as a job's continuation. */
  readonly messages?: readonly NewMessage[];
  /** Rows of features. */
  readonly writes?: readonly Write[];
}

/**
 * Writes what the rules in `lifecycle` have decided, in the transaction that has locked the messages.
 *
 * Every change of a message's state comes through here, except for the claim and the plain acknowledgement, which each
 * dialect does natively. So this is where features hear of changes, and add the writes that must commit with them.
 */
export async function applyChanges(
  connection: Connection,
  changes: readonly Change[],
  { messages = [], writes = [] }: Accompanying = {},
): Promise<void> {
  const erased = changes.flatMap((change) => (change.kind === 'erase' ? change.id : []));
  let ofFeatures = erased.length > 0 ? eraseAttachments(erased) : [];
  for (const extension of storageExtensions()) {
    if (extension.onChanges) ofFeatures = ofFeatures.concat(await extension.onChanges(connection, changes));
  }
  await writeRows(connection, [...changes.flatMap(writesOf), ...writes, ...ofFeatures]);
  await writeMessages(connection, messages);
}

function writesOf<Kind extends keyof Changes>(change: { kind: Kind } & Changes[Kind]): Write[] {
  return WRITES[change.kind](change);
}

import { MessagingError } from '../contracts/errors';
import type { CancelResult } from '../contracts/message';
import { cancelFinished, cancelWaiting } from '../lifecycle/cancel';
import type { Unfinished } from '../lifecycle/message';
import { slices } from '../support/batch-queue';
import { applyChanges } from './apply-changes';
import type { Connection, Connections } from './connection';
import {
  cancelRequested,
  hasEnded,
  isWaiting,
  lockFinished,
  lockUnfinished,
  UNFINISHED,
  type CancelRequested,
} from './locks';
import { flag, type Sql } from './sql';

const MAX_TRIES = 10;
const SWEEP_BATCH = 1000;

/** Which of the two tables holds a message. */
interface Location {
  readonly mayBePending: 0 | 1;
  /** Whether the message's outcome blocks an ordering key. Null if it has no outcome. */
  readonly blocksKey: 0 | 1 | null;
}

/**
 * Cancels a message in a caller's transaction. A running message is never locked, since its worker would then have to
 * wait for the caller. The worker gets a request instead.
 */
export async function cancel(connection: Connection, id: string): Promise<CancelResult> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const waiting = await connection.lockUnclaimed<Unfinished>(id, UNFINISHED);
    if (waiting) {
      await applyChanges(connection, cancelWaiting(waiting));
      return 'cancelled';
    }

    const { mayBePending, blocksKey } = await locate(connection, id);
    if (blocksKey === 0) return 'finished';
    if (blocksKey === null) {
      if (!mayBePending) return 'unknown';
      await applyChanges(connection, [{ kind: 'requestCancel', id }]);
      return 'requested';
    }

    const blockers = await lockFinished(connection, () => ({ rows: [id], ifLocked: 'wait' }));
    const changes = blockers.flatMap(cancelFinished);
    // With no changes, an operator has retried, cancelled or deleted the message meanwhile, so the loop looks again.
    if (changes.length === 0) continue;
    await applyChanges(connection, changes);
    return 'cancelled';
  }
  throw new MessagingError(`Could not cancel the message ${id}: others changed it ${MAX_TRIES} times meanwhile.`);
}

/**
 * Serves the cancel requests that no worker will: those whose message has gone back to New, or whose worker has died. It
 * also deletes the requests whose message has ended.
 */
export async function sweepCancelRequests(connections: Connections): Promise<void> {
  const autocommit = connections.in('autocommit');
  const requests = await autocommit.select<{ id: string }>(
    (sql) => `SELECT DISTINCT r.message_id AS id FROM ${sql.scan('cancel_request', 'r', 'background')}`,
  );
  for (const batch of slices(requests, SWEEP_BATCH)) {
    await connections.transaction(async (connection) => {
      const waiting = await lockUnfinished<CancelRequested>(connection, (sql) => ({
        rows: batch.map(({ id }) => id),
        where: isWaiting(sql),
        columns: cancelRequested(sql),
        ifLocked: 'skip',
      }));
      await applyChanges(connection, waiting.filter((message) => message.cancelRequested).flatMap(cancelWaiting));
    });
    // The delete tests each request by itself. Locking the outcomes instead would make an operator's retry skip them.
    const rows = batch.map(({ id }) => ({ message_id: id }));
    await autocommit.write([{ action: 'delete', table: 'cancel_request', rows, where: isTooLate }]);
  }
}

function isTooLate(sql: Sql): string {
  return hasEnded(sql, 't.message_id');
}

/**
 * Reads both the caller's snapshot and the latest rows, where those can differ. The snapshot may be older than the
 * message, or than a retry that has led to its claim. The latest rows lack the caller's own work, such as a message that
 * it has enqueued or has already cancelled.
 */
async function locate(connection: Connection, id: string): Promise<Location> {
  const columns = (sql: Sql): string => `${flag(sql.mayBePending(sql.value('id', id)))} AS "mayBePending",
    (SELECT ${flag('o.blocks_key IS NOT NULL')} FROM ${sql.lookup('outcome', 'o')}
      WHERE o.id = ${sql.value('id', id)}) AS "blocksKey"`;
  const isUnclaimed = (sql: Sql): string =>
    `(SELECT ${flag('p.token IS NULL')} FROM ${sql.lookup('pending', 'p')} WHERE p.id = ${sql.value('id', id)})`;
  const inSnapshot = (await connection.select<Location>((sql) => `SELECT ${columns(sql)}`))[0]!;
  const [latest] =
    (await connection.selectLatest?.<Location & { isUnclaimed: 0 | 1 | null }>(
      (sql) => `SELECT ${columns(sql)}, ${isUnclaimed(sql)} AS "isUnclaimed"`,
    )) ?? [];
  if (!latest || (!latest.mayBePending && latest.blocksKey === null)) return inSnapshot;
  const isCancelledByCaller = inSnapshot.blocksKey === 0 && (latest.isUnclaimed === 1 || latest.blocksKey === 1);
  return isCancelledByCaller ? inSnapshot : latest;
}

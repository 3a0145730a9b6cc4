import { MessagingError } from '../contracts/errors';
import type { CancelResult } from '../contracts/message';
import { cancelFinished, cancelWaiting } from '../lifecycle/cancel';
import type { Unfinished } from '../lifecycle/message';
import { slices } from './batches';
import type { Connection, Connections } from './dialect';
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
import { applyChanges } from './writer';

const MAX_TRIES = 10;
const SWEEP_BATCH = 1000;

interface Whereabouts {
  readonly mayBePending: 0 | 1;
  /** Null if it has no outcome. */
  readonly blocksKey: 0 | 1 | null;
}

/** A caller's cancel, in a transaction. It never locks a running message, and leaves a request for its worker instead. */
export async function cancel(connection: Connection, id: string): Promise<CancelResult> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const waiting = await connection.lockUnclaimed<Unfinished>(id, UNFINISHED);
    if (waiting) return applyChanges(connection, cancelWaiting(waiting)).then(() => 'cancelled');

    const { mayBePending, blocksKey } = await whereabouts(connection, id);
    if (blocksKey === 0) return 'finished';
    if (blocksKey === null) {
      if (!mayBePending) return 'unknown';
      return applyChanges(connection, [{ kind: 'requestCancel', id }]).then(() => 'requested');
    }

    const blockers = await lockFinished(connection, () => ({ rows: [id], ifLocked: 'wait' }));
    const changes = blockers.flatMap(cancelFinished);
    if (changes.length > 0) return applyChanges(connection, changes).then(() => 'cancelled');
    // An operator has retried, cancelled or deleted it meanwhile.
  }
  throw new MessagingError(`Could not cancel the message ${id}: others changed it ${MAX_TRIES} times meanwhile.`);
}

/** Serves requests whose message went back to New, or whose worker died, and deletes those that came too late. */
export async function sweepCancelRequests(connections: Connections): Promise<void> {
  const autocommit = connections.in('autocommit');
  const requests = await autocommit.select<{ id: string }>(
    (sql) => `SELECT DISTINCT r.message_id AS id FROM ${sql.scan('cancel_request', 'r', 'unlocked')}`,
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
    // The statement tests each request itself. A lock on the outcome would have an operator's retry pass over it.
    const rows = batch.map(({ id }) => ({ message_id: id }));
    await autocommit.write([{ action: 'delete', table: 'cancel_request', rows, where: isTooLate }]);
  }
}

function isTooLate(sql: Sql): string {
  return hasEnded(sql, 't.message_id');
}

/** A caller's snapshot may be older than the message, or than the retry that has led to its claim. */
async function whereabouts(connection: Connection, id: string): Promise<Whereabouts> {
  const columns = (sql: Sql): string => `${flag(sql.mayBePending(sql.value('id', id)))} AS "mayBePending",
    (SELECT ${flag('o.blocks_key IS NOT NULL')} FROM ${sql.lookup('outcome', 'o', 'committed')}
      WHERE o.id = ${sql.value('id', id)}) AS "blocksKey"`;
  const seen = (await connection.select<Whereabouts>((sql) => `SELECT ${columns(sql)}`))[0]!;
  const [latest] =
    (await connection.selectLatest?.<Whereabouts & { isUnclaimed: 0 | 1 | null }>(
      (
        sql,
      ) => `SELECT ${columns(sql)}, (SELECT ${flag('p.token IS NULL')} FROM ${sql.lookup('pending', 'p', 'committed')}
        WHERE p.id = ${sql.value('id', id)}) AS "isUnclaimed"`,
    )) ?? [];
  // The latest rows lack the caller's own work: a message that it has enqueued, or has already cancelled.
  if (!latest || (!latest.mayBePending && latest.blocksKey === null)) return seen;
  return seen.blocksKey === 0 && (latest.isUnclaimed === 1 || latest.blocksKey === 1) ? seen : latest;
}

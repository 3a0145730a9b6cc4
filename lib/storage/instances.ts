// The table `instance` has a row for each worker that has started and not stopped. The worker's heartbeat keeps it live.
import type { Connection } from './connection';
import { writeRows } from './write-rows';
import { remove } from './writes';

const FORGET_DEAD_AFTER_MS = 86_400_000;

export interface InstanceRow {
  readonly instanceId: string;
  readonly startedAt: number;
  readonly seenAt: number;
  /** JSON in which the worker describes itself. */
  readonly details: string;
}

/** The workers whose last heartbeat still holds. */
export function liveInstances(connection: Connection): Promise<InstanceRow[]> {
  return connection.select(
    (sql) => `SELECT i.instance_id AS "instanceId", ${sql.millis('i.started_at')} AS "startedAt",
        ${sql.millis('i.seen_at')} AS "seenAt", ${sql.json('i.details')} AS details
      FROM ${sql.scan('instance', 'i')} WHERE i.live_until > ${sql.now} ORDER BY i.instance_id, i.started_at`,
  );
}

/** The latest worker with an instance id that has not removed its row. */
export interface Predecessor {
  /** The length of its leases. */
  readonly lease: number;
  /** The database's time at which it was looked for. */
  readonly now: number;
}

/**
 * Finds the worker that last had this instance id, unless it stopped in good order. Only such a worker can have left
 * claims behind, since a worker writes its row before its first claim.
 */
export async function findPredecessor(connection: Connection, instanceId: string): Promise<Predecessor | undefined> {
  const [latest] = await connection.select<Predecessor>(
    (sql) => `SELECT ${sql.millis('i.live_until')} - ${sql.millis('i.seen_at')} AS lease,
        ${sql.wholeMillis(sql.now)} AS "now"
      FROM ${sql.scan('instance', 'i', 'candidates')} WHERE ${sql.equals('i.instance_id', instanceId)}
      ORDER BY i.seen_at DESC`,
  );
  return latest;
}

/** Deletes the rows of workers that crashed long ago. */
export async function forgetDeadInstances(connection: Connection): Promise<void> {
  const dead = await connection.select<{ boot_id: string }>(
    (sql) => `SELECT i.boot_id FROM ${sql.scan('instance', 'i', 'background')}
      WHERE i.live_until < ${sql.value('fromNow', -FORGET_DEAD_AFTER_MS)}`,
  );
  await writeRows(
    connection,
    dead.map((row) => remove('instance', row)),
  );
}

import { textIn } from '../enqueue/extras';
import { digestOf } from '../enqueue/groups';
import { WORKER_LOST } from '../lifecycle/recover';
import type { Connection, Connections, NewDelivery } from '../storage/connection';
import { lockUnfinished } from '../storage/locks';
import { allOf, flag, type Sql } from '../storage/sql';
import { writeRows } from '../storage/write-rows';
import { insert, remove, update } from '../storage/writes';
import { slices } from '../support/batch-queue';
import { SEPARATOR } from './define-event';

// Keeps the deliveries of an ordering key in the order of their events, when some were written late.
//
// A message can only join the back of its ordering key. So a delivery that `CatchUp` writes after its event's commit
// may stand behind the deliveries of later events: the key holds v2, v3, v1. Such a delivery is listed in
// `late_delivery`. The worker that claims v2 finds v1 there, parks v2, and makes v1 the key's head, which is the one
// message of the key that may run. The two change places in one transaction, so a key never has two heads.

const CLEANUP_BATCH = 1000;

/** The head of an ordering key, and a late delivery of an earlier event that waits behind that head. */
export interface Inversion {
  readonly headId: string;
  readonly lateId: string;
}

/** Of the deliveries that this transaction has just written, lists those with an ordering key in `late_delivery`. */
export async function listAsLate(connection: Connection, deliveries: readonly NewDelivery[]): Promise<void> {
  const eventIds = deliveries.map(({ eventId }) => eventId);
  const ordered = await connection.select<{ id: string; orderingKey: string }>(
    (sql) => `SELECT b.id, b.ordering_key AS "orderingKey" FROM ${sql.lookup('body', 'b')}
      WHERE ${sql.among('b.id', 'id', eventIds)} AND b.ordering_key IS NOT NULL`,
  );
  if (ordered.length === 0) return;
  const keys = new Map(ordered.map(({ id, orderingKey }) => [id, orderingKey]));
  const rows = await connection.select<{ id: string; type: string; orderingKey: string; extras: string | null }>(
    (sql) => {
      // If the event's key is too long for the subscriber's name to fit in front, the database uses the key's digest
      // instead.
      const tests = deliveries.flatMap(({ eventId, subscription: { stream, name } }) => {
        const key = keys.get(eventId);
        return (key === undefined ? [] : [key, digestOf(key)]).map(
          (form) => `(${sql.equals('p.stream', stream)} AND ${sql.equals('p.ordering_key', name + SEPARATOR + form)})`,
        );
      });
      return `SELECT p.id, p.type, p.ordering_key AS "orderingKey", ${sql.json('b.extras')} AS extras
        FROM ${sql.scan('pending', 'p', 'candidates')} JOIN ${sql.lookup('body', 'b', 'candidates')} ON b.id = p.id
        WHERE p.ordering_key IS NOT NULL AND (${tests.join(' OR ')})`;
    },
  );
  const written = new Set(deliveries.map(({ eventId, subscription }) => eventId + subscription.type));
  const late = rows.filter(({ type, extras }) => written.has(textIn(extras, 'eventId') + type));
  await writeRows(
    connection,
    late.map(({ id, orderingKey }) => insert('late_delivery', { id, ordering_key: orderingKey })),
  );
}

/** For each of these heads, finds the earliest late delivery that should run before it, if there is any. */
export async function findInversions(connection: Connection, headIds: readonly string[]): Promise<Inversion[]> {
  const pairs = await connection.select<Inversion>((sql) => {
    const conditions = allOf([
      sql.among('h.id', 'id', headIds),
      `p.stream = h.stream AND p.parked = '1' AND pb.created_at < hb.created_at`,
      // A head that has failed an attempt has already started, so the rest of its key waits for its retry.
      `NOT ${hasFailed(sql, 'h.id')}`,
    ]);
    return `SELECT h.id AS "headId", p.id AS "lateId" FROM ${sql.lookup('pending', 'h', 'candidates')}
      JOIN ${sql.lookup('late_delivery', 'l', 'candidates')} ON l.ordering_key = h.ordering_key
      JOIN ${sql.lookup('pending', 'p', 'candidates')} ON p.id = l.id
      JOIN ${sql.lookup('body', 'hb', 'candidates')} ON hb.id = h.id
      JOIN ${sql.lookup('body', 'pb', 'candidates')} ON pb.id = p.id
      WHERE ${conditions} ORDER BY pb.created_at DESC, p.position DESC`;
  });
  // The rows come newest first and a Map keeps the last value, so each head is left with its earliest late delivery.
  return [...new Map(pairs.map((pair) => [pair.headId, pair])).values()];
}

/**
 * A SQL condition that a message has failed an attempt. The loss of a worker does not count, since that worker may have
 * died before it could swap the head.
 */
function hasFailed(sql: Sql, id: string): string {
  const errors = sql.lookup('attempt_error', 'e', 'background');
  return `((SELECT min(e.number) FROM ${errors} WHERE e.message_id = ${id} AND e.name <> '${WORKER_LOST.name}') IS NOT NULL)`;
}

/**
 * Parks the head, and makes the late delivery the head instead. `owner` is the worker that has claimed the old head, or
 * null if the old head must be unclaimed. Resolves with false if either message was locked or has changed.
 */
export function swapHead(
  connections: Connections,
  { headId, lateId }: Inversion,
  owner: string | null,
): Promise<boolean> {
  return connections.transaction(async (connection) => {
    const both = await lockUnfinished(connection, (sql) => ({
      rows: [headId, lateId],
      where: `((t.id = ${sql.value('id', headId)} AND t.parked = '0'
          AND ${owner === null ? 't.token IS NULL' : sql.equals('t.owner', owner)})
        OR (t.id = ${sql.value('id', lateId)} AND t.parked = '1'))`,
      ifLocked: 'skip',
    }));
    if (both.length < 2) return false;
    await writeRows(connection, [
      update('pending', { id: headId, parked: true }),
      update('pending', { id: lateId, parked: false }),
    ]);
    return true;
  });
}

/**
 * Swaps the heads that are delayed, which `OrderGuard` does not see because no worker will claim them soon. Resolves
 * with the streams of those heads.
 */
export async function swapDelayedHeads(connections: Connections): Promise<string[]> {
  const connection = connections.in('autocommit');
  const heads = await connection.select<{ id: string; stream: string }>(
    (sql) => `SELECT DISTINCT h.id, h.stream FROM ${sql.scan('late_delivery', 'l', 'background')}
      JOIN ${sql.lookup('pending', 'p', 'background')} ON p.id = l.id
      JOIN ${sql.lookup('pending', 'h', 'background')} ON h.stream = p.stream AND h.ordering_key = p.ordering_key
      WHERE h.ordering_key IS NOT NULL AND h.parked = '0' AND h.token IS NULL AND h.available_at > ${sql.now}`,
  );
  if (heads.length === 0) return [];
  const ids = heads.map(({ id }) => id);
  for (const pair of await findInversions(connection, ids)) await swapHead(connections, pair, null);
  return heads.map(({ stream }) => stream);
}

/** Removes the deliveries that have finished from `late_delivery`. Resolves with whether any rows are left. */
export async function forgetFinished(connection: Connection): Promise<boolean> {
  const listed = await connection.select<{ id: string; isPending: 0 | 1 }>(
    (sql) => `SELECT l.id, ${flag(sql.mayBePending('l.id'))} AS "isPending"
      FROM ${sql.scan('late_delivery', 'l', 'background')}`,
  );
  const finished = listed.filter(({ isPending }) => !isPending);
  for (const batch of slices(finished, CLEANUP_BATCH)) {
    await writeRows(
      connection,
      batch.map(({ id }) => remove('late_delivery', { id })),
    );
  }
  return finished.length < listed.length;
}

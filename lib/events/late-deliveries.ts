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

// A message can only join the back of its ordering key. So a delivery that the ledger writes after the commit of its
// event may stand behind the deliveries of later events: the key holds v2, v3, v1. Such a delivery is listed in
// `late_delivery`. The worker that claims v2 finds v1 there, parks v2 and makes v1 the key's head. The two change
// places in one transaction, so a key never has two heads.

const CLEANUP_BATCH = 1000;

/** A claimed head, and a late delivery of an earlier event that waits behind it. */
export interface Overtaking {
  readonly headId: string;
  readonly lateId: string;
}

/** Lists the ordered ones among deliveries that this transaction has just written. */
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
      // The database gives a delivery the digest of a key that is too long for the subscriber's name to fit.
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

/** For each of these heads that has one, the earliest late delivery that should run before it. */
export async function findOvertaking(connection: Connection, headIds: readonly string[]): Promise<Overtaking[]> {
  const pairs = await connection.select<Overtaking>((sql) => {
    const conditions = allOf([
      sql.among('h.id', 'id', headIds),
      `p.stream = h.stream AND p.parked = '1' AND pb.created_at < hb.created_at`,
      // A head that has failed has had its turn, and the rest of its key waits for its retry.
      `NOT ${hasFailed(sql, 'h.id')}`,
    ]);
    return `SELECT h.id AS "headId", p.id AS "lateId" FROM ${sql.lookup('pending', 'h', 'candidates')}
      JOIN ${sql.lookup('late_delivery', 'l', 'candidates')} ON l.ordering_key = h.ordering_key
      JOIN ${sql.lookup('pending', 'p', 'candidates')} ON p.id = l.id
      JOIN ${sql.lookup('body', 'hb', 'candidates')} ON hb.id = h.id
      JOIN ${sql.lookup('body', 'pb', 'candidates')} ON pb.id = p.id
      WHERE ${conditions} ORDER BY pb.created_at DESC, p.position DESC`;
  });
  // The last pair of each head replaces the others.
  return [...new Map(pairs.map((pair) => [pair.headId, pair])).values()];
}

/** A lost worker does not count, since it may have died before it could let the late delivery pass. */
function hasFailed(sql: Sql, id: string): string {
  const errors = sql.lookup('attempt_error', 'e', 'background');
  return `((SELECT min(e.number) FROM ${errors} WHERE e.message_id = ${id} AND e.name <> '${WORKER_LOST.name}') IS NOT NULL)`;
}

/**
 * Makes the late delivery the head, in place of one that `owner` holds or, with null, that nobody has claimed. Resolves
 * with false if either was locked or has changed.
 */
export function giveWay(
  connections: Connections,
  { headId, lateId }: Overtaking,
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

/** Makes delayed heads give way too, since no worker will claim them soon. Resolves with their streams. */
export async function passDelayedHeads(connections: Connections): Promise<string[]> {
  const connection = connections.in('autocommit');
  const heads = await connection.select<{ id: string; stream: string }>(
    (sql) => `SELECT DISTINCT h.id, h.stream FROM ${sql.scan('late_delivery', 'l', 'background')}
      JOIN ${sql.lookup('pending', 'p', 'background')} ON p.id = l.id
      JOIN ${sql.lookup('pending', 'h', 'background')} ON h.stream = p.stream AND h.ordering_key = p.ordering_key
      WHERE h.ordering_key IS NOT NULL AND h.parked = '0' AND h.token IS NULL AND h.available_at > ${sql.now}`,
  );
  if (heads.length === 0) return [];
  const ids = heads.map(({ id }) => id);
  for (const pair of await findOvertaking(connection, ids)) await giveWay(connections, pair, null);
  return heads.map(({ stream }) => stream);
}

/** Takes the deliveries that have finished off the list. Resolves with whether any are left. */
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

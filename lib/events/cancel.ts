import type { CancelResult } from '../contracts/message';
import type { CancelAllResult } from '../contracts/queue';
import { textIn } from '../enqueue/extras';
import { digestOf } from '../enqueue/groups';
import { applyChanges } from '../storage/apply-changes';
import { cancel } from '../storage/cancel';
import { cancelAll, matchingBodies, type Matching } from '../storage/cancel-all';
import type { Connection } from '../storage/connection';
import { selectWithLatest } from '../storage/latest';
import { lockFinished } from '../storage/locks';
import type { Labels } from '../storage/records';
import { allOf, contains, type Condition, type Sql } from '../storage/sql';
import { update } from '../storage/writes';
import { slices } from '../support/batch-queue';
import { SEPARATOR } from './define-event';
import { deliveryIdBounds } from './delivery-ids';
import { CANCELLED, isMissed } from './event-rows';

// An event is stored as a finished message, so the ordinary cancel of a message skips it. This file cancels events. An
// event can be cancelled for as long as something may still come of it: while it is not yet due, while a subscription
// that missed it has yet to catch up, or while it has an unfinished delivery. The event's row in `event` is locked
// before its deliveries are read for the last time, so no worker can add a delivery that the cancel does not see.

const BATCH = 1000;

interface UnfinishedDelivery {
  readonly id: string;
  readonly stream: string;
  readonly eventId: string;
  /** The ordering key of the delivery's event, or the digest of that key if the key is too long. */
  readonly eventKey: string | undefined;
}

/** Which events to cancel. The conditions see the table `event` as `e`, and `body` as `b`. */
interface EventSearch {
  readonly access: 'lookup' | 'scan';
  readonly conditions: Conditions;
}

type Conditions = (sql: Sql) => Condition[];

/** Cancels an event and its deliveries. `isGone` says that the ordinary cancel found no message with this id. */
export async function cancelEvent(connection: Connection, id: string, isGone: boolean): Promise<CancelResult> {
  const [event] = await selectWithLatest<
    Pick<Labels, 'entityId' | 'correlationId'> & { id: string; type: string; createdAt: number }
  >(
    connection,
    (sql) => `SELECT e.id, e.type, ${sql.millis('b.created_at')} AS "createdAt", b.entity_id AS "entityId",
        b.correlation_id AS "correlationId"
      FROM ${sql.lookup('event', 'e', 'candidates')} JOIN ${sql.lookup('body', 'b', 'candidates')} ON b.id = e.id
      WHERE e.id = ${sql.value('id', id)}`,
  );
  if (!event && !isGone) return 'finished';

  // Retention may remove an event long before its deliveries are due, so any unknown id could be that of a removed
  // event. To keep the cancel of an unknown id cheap, its search covers only the messages written at about the time in
  // the id.
  const { idAbove, idBelow } = deliveryIdBounds(id, event?.createdAt);
  const labels = { entityId: event?.entityId ?? undefined, correlationId: event?.correlationId ?? undefined };
  const { events, deliveries } = await cancelMatchingEvents(
    connection,
    event && { access: 'lookup', conditions: (sql) => [`e.id = ${sql.value('id', id)}`] },
    event?.type,
    (sql) => [
      `p.id > ${sql.value('id', idAbove)}`,
      !event && `p.id < ${sql.value('id', idBelow)}`,
      ...matchingBodies(sql, labels, idAbove),
      contains(sql, sql.json('b.extras'), `"eventId":"${id}"`),
    ],
  );
  const { cancelled, requested } = await cancelEach(connection, deliveries);
  if (requested > 0) return 'requested';
  if (cancelled + events.size > 0) return 'cancelled';
  return event ? 'finished' : 'unknown';
}

/** Cancels the messages that match, and the events that match together with their deliveries. */
export async function cancelAllWithEvents(connection: Connection, matching: Matching): Promise<CancelAllResult> {
  const { type, stream, orderingKey, ...labels } = matching;
  if (labels.key !== undefined || !(await hasEvents(connection, type))) return cancelAll(connection, matching);

  const keys = orderingKey === undefined ? undefined : [orderingKey, digestOf(orderingKey)];
  const { events, deliveries } = await cancelMatchingEvents(
    connection,
    {
      access: 'scan',
      conditions: (sql) => [
        type && sql.equals('e.type', type),
        stream && sql.equals('e.stream', stream),
        ...matchingBodies(sql, { ...labels, orderingKey }),
      ],
    },
    type,
    (sql) => [
      ...matchingBodies(sql, labels),
      keys && `(${keys.map((key) => contains(sql, 'p.ordering_key', SEPARATOR + key)).join(' OR ')})`,
    ],
  );
  // A delivery has the labels of its event, but a type, a stream and an ordering key of its own. `cancelAll` takes care
  // of a delivery that matches the filter itself.
  const matchesItself = (delivery: UnfinishedDelivery): boolean =>
    type === undefined && orderingKey === undefined && (stream ?? delivery.stream) === delivery.stream;
  // If the filter has no stream, a delivery alone shows whether its event matches, even if retention has removed the
  // event.
  const hasMatchingEvent = ({ eventId, eventKey }: UnfinishedDelivery): boolean =>
    events.has(eventId) || (stream === undefined && (!keys || keys.some((key) => key === eventKey)));
  const rest = deliveries.filter((delivery) => hasMatchingEvent(delivery) && !matchesItself(delivery));
  const own = await cancelAll(connection, matching);
  const others = await cancelEach(connection, rest);
  return { cancelled: events.size + own.cancelled + others.cancelled, requested: own.requested + others.requested };
}

/** The events among these ids, each with its position in the order of publishing. */
export function eventsAmong(
  connection: Connection,
  ids: readonly string[],
): Promise<{ id: string; position: number }[]> {
  return connection.select(
    (sql) => `SELECT e.id, CAST(e.position AS float) AS position FROM ${sql.lookup('event', 'e', 'candidates')}
      WHERE ${sql.among('e.id', 'id', ids)}`,
  );
}

/**
 * Whether any event of this type is stored or subscribed to. With no type, any event counts. If not, no search is
 * needed.
 */
async function hasEvents(connection: Connection, type: string | undefined): Promise<boolean> {
  const rows = await selectWithLatest(connection, (sql) => {
    const first = (table: 'event' | 'subscription', column: string): string =>
      `(SELECT t.${column} FROM ${sql.scan(table, 't', 'candidates')}
        WHERE ${allOf([type && sql.equals(`t.${column}`, type)])} ORDER BY t.${column} ${sql.first(1)}) IS NOT NULL`;
    return `SELECT 'any' AS id FROM (SELECT 1 AS one) x WHERE ${first('event', 'type')} OR ${first('subscription', 'event')}`;
  });
  return rows.length > 0;
}

/**
 * Marks as cancelled the matching events that can still be cancelled. Resolves with their ids, and with the matching
 * deliveries, which the caller must cancel.
 */
async function cancelMatchingEvents(
  connection: Connection,
  ofEvent: EventSearch | undefined,
  eventType: string | undefined,
  ofDelivery: Conditions,
): Promise<{ events: Set<string>; deliveries: UnfinishedDelivery[] }> {
  const deliveries = await findDeliveries(connection, eventType, ofDelivery);
  const events = new Set<string>();
  if (!ofEvent) return { events, deliveries };

  const unfinished = [...new Set(deliveries.map(({ eventId }) => eventId))];
  const open = await selectWithLatest(connection, (sql) => {
    const reasons = [
      `b.scheduled_at > ${sql.now}`,
      `(e.checked = '0' AND ${isMissed(sql)})`,
      ...(unfinished.length > 0 ? [sql.among('e.id', 'id', unfinished)] : []),
    ];
    return `SELECT e.id FROM ${sql[ofEvent.access]('event', 'e', 'candidates')} JOIN ${sql.lookup('body', 'b', 'candidates')} ON b.id = e.id
      WHERE ${allOf(ofEvent.conditions(sql))} AND (${reasons.join(' OR ')})`;
  });
  for (const batch of slices(open, BATCH)) for (const id of await markCancelled(connection, batch)) events.add(id);
  return { events, deliveries: events.size > 0 ? await findDeliveries(connection, eventType, ofDelivery) : deliveries };
}

/** Resolves with the ids of the events that were not cancelled already. */
async function markCancelled(connection: Connection, events: readonly { id: string }[]): Promise<string[]> {
  const entries = await connection.lock<{ id: string; deliveredTo: string }>(() => ({
    table: 'event',
    rows: events.map(({ id }) => id),
    columns: { id: 't.id', deliveredTo: 't.delivered_to' },
    ifLocked: 'wait',
  }));
  const open = entries.filter(({ deliveredTo }) => !deliveredTo.startsWith(CANCELLED));
  if (open.length === 0) return [];
  const outcomes = await lockFinished(connection, () => ({ rows: open.map(({ id }) => id), ifLocked: 'wait' }));
  await applyChanges(
    connection,
    outcomes.map(({ id }) => ({ kind: 'cancelFinished', id })),
    {
      writes: open.map(({ id, deliveredTo }) =>
        update('event', { id, checked: true, delivered_to: CANCELLED + deliveredTo }),
      ),
    },
  );
  return open.map(({ id }) => id);
}

/**
 * The unfinished deliveries of one type of event, or of any. The conditions see `pending` as `p`, and `body` as `b`.
 */
async function findDeliveries(
  connection: Connection,
  eventType: string | undefined,
  conditions: Conditions,
): Promise<UnfinishedDelivery[]> {
  const prefix = (eventType ?? '') + SEPARATOR;
  const rows = await selectWithLatest<{
    id: string;
    type: string;
    stream: string;
    orderingKey: string | null;
    extras: string | null;
  }>(
    connection,
    (sql) => `SELECT p.id, p.type, p.stream, p.ordering_key AS "orderingKey", ${sql.json('b.extras')} AS extras
      FROM ${sql.scan('pending', 'p', 'candidates')} JOIN ${sql.lookup('body', 'b', 'candidates')} ON b.id = p.id
      WHERE ${allOf([contains(sql, 'p.type', prefix), ...conditions(sql)])}`,
  );
  return rows.flatMap(({ id, type, stream, orderingKey, extras }) => {
    const eventId = textIn(extras, 'eventId');
    // A delivery's key begins with the name of its subscriber.
    const eventKey = orderingKey?.slice(orderingKey.indexOf(SEPARATOR) + 1);
    return eventId !== undefined && (eventType === undefined || type.startsWith(prefix))
      ? { id, stream, eventId, eventKey }
      : [];
  });
}

async function cancelEach(connection: Connection, deliveries: readonly UnfinishedDelivery[]): Promise<CancelAllResult> {
  const result = { cancelled: 0, requested: 0 };
  for (const { id } of deliveries) {
    const status = await cancel(connection, id);
    if (status === 'cancelled' || status === 'requested') result[status]++;
  }
  return result;
}

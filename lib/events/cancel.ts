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
import { deliveryIdBounds } from './deliveries';
import { CANCELLED, isOwed } from './ledger';

// An event is stored as a finished message, so the cancel of a message passes over it. It can be called off for as long
// as something is left to come of it: while it is not yet due, is owed to a subscription, or has an unfinished delivery.
// Its row in the ledger is locked before its deliveries are read for the last time, so none can be added behind them.

const BATCH = 1000;

/** An unfinished delivery. */
interface Delivery {
  readonly id: string;
  readonly stream: string;
  readonly eventId: string;
  /** That of its event, or the digest of one that is too long. */
  readonly eventKey: string | undefined;
}

/** Which events are meant. Their tables are `e` and `b`. */
interface EventSearch {
  readonly access: 'lookup' | 'scan';
  readonly tests: Tests;
}

type Tests = (sql: Sql) => Condition[];

/** Calls off an event and its deliveries. `isGone` says that no message has this id. */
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

  // Retention may remove an event long before its deliveries are due. Any unknown id could be such an event's, so the
  // search is then kept to the messages that were written at the same time.
  const { idAbove, idBelow } = deliveryIdBounds(id, event?.createdAt);
  const labels = { entityId: event?.entityId ?? undefined, correlationId: event?.correlationId ?? undefined };
  const { events, deliveries } = await callOff(
    connection,
    event && { access: 'lookup', tests: (sql) => [`e.id = ${sql.value('id', id)}`] },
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

/** Cancels the messages that match, and calls off the events that do, with their deliveries. */
export async function cancelAllWithEvents(connection: Connection, matching: Matching): Promise<CancelAllResult> {
  const { type, stream, orderingKey, ...labels } = matching;
  if (labels.key !== undefined || !(await hasEvents(connection, type))) return cancelAll(connection, matching);

  const keys = orderingKey === undefined ? undefined : [orderingKey, digestOf(orderingKey)];
  const { events, deliveries } = await callOff(
    connection,
    {
      access: 'scan',
      tests: (sql) => [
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
  // A delivery has the ids of its event, but a type, a stream and an ordering key of its own.
  const matchesItself = (delivery: Delivery): boolean =>
    type === undefined && orderingKey === undefined && (stream ?? delivery.stream) === delivery.stream;
  // With no test of the stream, the event is known to match even if retention has removed it.
  const hasMatchingEvent = ({ eventId, eventKey }: Delivery): boolean =>
    events.has(eventId) || (stream === undefined && (!keys || keys.some((key) => key === eventKey)));
  const rest = deliveries.filter((delivery) => hasMatchingEvent(delivery) && !matchesItself(delivery));
  const [own, others] = [await cancelAll(connection, matching), await cancelEach(connection, rest)];
  return { cancelled: events.size + own.cancelled + others.cancelled, requested: own.requested + others.requested };
}

/** Those of these ids that are events', each with its place in the order of publishing. */
export function eventsAmong(
  connection: Connection,
  ids: readonly string[],
): Promise<{ id: string; position: number }[]> {
  return connection.select(
    (sql) => `SELECT e.id, CAST(e.position AS float) AS position FROM ${sql.lookup('event', 'e', 'candidates')}
      WHERE ${sql.among('e.id', 'id', ids)}`,
  );
}

/** Spares the search where no event of this type, or none at all, is kept or subscribed to. */
async function hasEvents(connection: Connection, type: string | undefined): Promise<boolean> {
  const rows = await selectWithLatest(connection, (sql) => {
    const first = (table: 'event' | 'subscription', column: string): string =>
      `(SELECT t.${column} FROM ${sql.scan(table, 't', 'candidates')}
        WHERE ${allOf([type && sql.equals(`t.${column}`, type)])} ORDER BY t.${column} ${sql.first(1)}) IS NOT NULL`;
    return `SELECT 'any' AS id FROM (SELECT 1 AS one) x WHERE ${first('event', 'type')} OR ${first('subscription', 'event')}`;
  });
  return rows.length > 0;
}

/** Marks the matching events that can still be called off. Resolves with them, and with the matching deliveries. */
async function callOff(
  connection: Connection,
  ofEvent: EventSearch | undefined,
  eventType: string | undefined,
  ofDelivery: Tests,
): Promise<{ events: Set<string>; deliveries: Delivery[] }> {
  const deliveries = await findDeliveries(connection, eventType, ofDelivery);
  const events = new Set<string>();
  if (!ofEvent) return { events, deliveries };

  const unfinished = [...new Set(deliveries.map(({ eventId }) => eventId))];
  const open = await selectWithLatest(connection, (sql) => {
    const reasons = [
      `b.scheduled_at > ${sql.now}`,
      `(e.checked = '0' AND ${isOwed(sql)})`,
      ...(unfinished.length > 0 ? [sql.among('e.id', 'id', unfinished)] : []),
    ];
    return `SELECT e.id FROM ${sql[ofEvent.access]('event', 'e', 'candidates')} JOIN ${sql.lookup('body', 'b', 'candidates')} ON b.id = e.id
      WHERE ${allOf(ofEvent.tests(sql))} AND (${reasons.join(' OR ')})`;
  });
  for (const batch of slices(open, BATCH)) for (const id of await markCancelled(connection, batch)) events.add(id);
  return { events, deliveries: events.size > 0 ? await findDeliveries(connection, eventType, ofDelivery) : deliveries };
}

/** Resolves with those that were not cancelled already. */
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

/** The unfinished deliveries of one type of event, or of any. Their tables are `p` and `b`. */
async function findDeliveries(
  connection: Connection,
  eventType: string | undefined,
  tests: Tests,
): Promise<Delivery[]> {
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
      WHERE ${allOf([contains(sql, 'p.type', prefix), ...tests(sql)])}`,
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

async function cancelEach(connection: Connection, deliveries: readonly Delivery[]): Promise<CancelAllResult> {
  const result = { cancelled: 0, requested: 0 };
  for (const { id } of deliveries) {
    const answer = await cancel(connection, id);
    if (answer === 'cancelled' || answer === 'requested') result[answer]++;
  }
  return result;
}

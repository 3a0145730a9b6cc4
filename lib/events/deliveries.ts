import type { MessageSummary } from '../admin/message-contract';
import type { Connection, Connections } from '../storage/connection';
import { bodyConditions } from '../storage/selection';
import { allOf, contains } from '../storage/sql';

type PublishedEvent = Pick<MessageSummary, 'id' | 'createdAt' | 'entityId' | 'correlationId' | 'tenantId'>;

/**
 * The ids of an event's deliveries, oldest first, or undefined if there is no such event.
 *
 * No index leads from an event to its deliveries. But most are written with it, and the ledger says how many there are,
 * so a search that starts at the event's time ends at once.
 */
export function findDeliveriesOf(connections: Connections, event: PublishedEvent): Promise<string[] | undefined> {
  // A transaction of our own has the planner's settings that keep a statement on its indexes.
  return connections.transaction((connection) => searchDeliveries(connection, event));
}

async function searchDeliveries(connection: Connection, published: PublishedEvent): Promise<string[] | undefined> {
  const { id: eventId, createdAt, entityId, correlationId, tenantId } = published;
  const { idAbove } = deliveryIdBounds(eventId, createdAt.getTime());
  // A delivery copies these from its event, and they may lead into an index.
  const labels = { entityId, correlationId, tenantId };
  const [event] = await connection.select<{ deliveries: number }>(
    (sql) => `SELECT e.deliveries FROM ${sql.lookup('event', 'e')} WHERE e.id = ${sql.value('id', eventId)}`,
  );
  if (!event?.deliveries) return event && [];
  const rows = await connection.select<{ id: string }>((sql) => {
    const conditions = allOf([
      `b.id > ${sql.value('id', idAbove)}`,
      ...bodyConditions(sql, labels),
      contains(sql, sql.json('b.extras'), `"eventId":"${eventId}"`),
    ]);
    return `SELECT b.id FROM ${sql.scan('body', 'b', 'background')} WHERE ${conditions}
      ORDER BY b.id ${sql.first(event.deliveries)}`;
  });
  return rows.map(({ id }) => id);
}

/** The clocks that make ids, of hosts and of the database, are taken to differ by less than this. */
const CLOCK_SLACK_MS = 60_000;
const LAST_TIME = 2 ** 48 - 1;

/** Every delivery of an event has an id above the first of these. Those that were written with it lie between the two. */
export function deliveryIdBounds(eventId: string, createdAt = Infinity): { idAbove: string; idBelow: string } {
  // A UUIDv7 starts with its time in milliseconds.
  const time = parseInt(eventId.slice(0, 13).replace('-', ''), 16);
  return { idAbove: firstIdAt(Math.min(time, createdAt) - CLOCK_SLACK_MS), idBelow: firstIdAt(time + CLOCK_SLACK_MS) };
}

function firstIdAt(time: number): string {
  const digits = Math.min(Math.max(Math.floor(time), 0), LAST_TIME)
    .toString(16)
    .padStart(12, '0');
  return `${digits.slice(0, 8)}-${digits.slice(8)}-0000-0000-000000000000`;
}

import type { MessageSummary } from '../admin/message-contract';
import type { Connection, Connections } from '../storage/connection';
import { bodyConditions } from '../storage/selection';
import { allOf, contains } from '../storage/sql';
import { deliveryIdBounds } from './delivery-ids';

type PublishedEvent = Pick<MessageSummary, 'id' | 'createdAt' | 'entityId' | 'correlationId' | 'tenantId'>;

/**
 * The ids of an event's deliveries, oldest first, or undefined if there is no such event.
 *
 * No index leads from an event to its deliveries. But most deliveries are written together with their event, and the
 * row in `event` says how many there are. So a search that starts at the event's time soon has them all, and stops.
 */
export function findDeliveriesOf(connections: Connections, event: PublishedEvent): Promise<string[] | undefined> {
  // The library's own transactions have planner settings that keep a statement on its indexes.
  return connections.transaction((connection) => searchDeliveries(connection, event));
}

async function searchDeliveries(connection: Connection, published: PublishedEvent): Promise<string[] | undefined> {
  const { id: eventId, createdAt, entityId, correlationId, tenantId } = published;
  const { idAbove } = deliveryIdBounds(eventId, createdAt.getTime());
  // A delivery copies these labels from its event, so testing them may let the search use an index.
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

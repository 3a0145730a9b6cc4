import { bodyConditions, contains } from './admin-selection';
import type { DeliveriesQuery } from './admin-store';
import type { Connection } from './dialect';
import { allOf } from './sql';

/**
 * No index leads from an event to its deliveries. But most are written with it, and the ledger says how many there are,
 * so a search that starts at the event's time ends at once.
 */
export async function deliveries(connection: Connection, query: DeliveriesQuery): Promise<string[] | undefined> {
  const { eventId, idAbove, ...labels } = query;
  const [event] = await connection.select<{ deliveries: number }>(
    (sql) =>
      `SELECT e.deliveries FROM ${sql.lookup('event', 'e', 'committed')} WHERE e.id = ${sql.value('id', eventId)}`,
  );
  if (!event?.deliveries) return event && [];
  const rows = await connection.select<{ id: string }>((sql) => {
    const conditions = allOf([
      `b.id > ${sql.value('id', idAbove)}`,
      ...bodyConditions(sql, labels),
      contains(sql, sql.json('b.extras'), `"eventId":"${eventId}"`),
    ]);
    return `SELECT b.id FROM ${sql.scan('body', 'b', 'unlocked')} WHERE ${conditions}
      ORDER BY b.id ${sql.first(event.deliveries)}`;
  });
  return rows.map(({ id }) => id);
}

/** The clocks that make ids, of hosts and of the database, are taken to differ by less than this. */
const CLOCK_SLACK_MS = 60_000;
const LAST_TIME = 2 ** 48 - 1;

/** Every delivery of an event has an id above the first of these. Those that were written with it lie between the two. */
export function idsAround(eventId: string, createdAt = Infinity): { idAbove: string; idBelow: string } {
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

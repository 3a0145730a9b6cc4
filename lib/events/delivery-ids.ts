/** Hosts and the database both make ids from their clocks. Those clocks are assumed to differ by less than this. */
const CLOCK_SLACK_MS = 60_000;
const LAST_TIME = 2 ** 48 - 1;

/**
 * Bounds the search for an event's deliveries. Every delivery has an id above `idAbove`. The deliveries that were
 * written together with the event also have ids below `idBelow`.
 */
export function deliveryIdBounds(eventId: string, createdAt = Infinity): { idAbove: string; idBelow: string } {
  // A UUIDv7 starts with its time in milliseconds.
  const time = parseInt(eventId.slice(0, 13).replace('-', ''), 16);
  return { idAbove: firstIdAt(Math.min(time, createdAt) - CLOCK_SLACK_MS), idBelow: firstIdAt(time + CLOCK_SLACK_MS) };
}

/** The lowest UUIDv7 that can be made at this time. */
function firstIdAt(time: number): string {
  const digits = Math.min(Math.max(Math.floor(time), 0), LAST_TIME)
    .toString(16)
    .padStart(12, '0');
  return `${digits.slice(0, 8)}-${digits.slice(8)}-0000-0000-000000000000`;
}

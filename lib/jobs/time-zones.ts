import { ConfigurationError } from '../contracts/errors';
import { quote } from '../support/text';

/** A zone's offset from UTC at an instant, both in milliseconds. */
export type OffsetAt = (instant: number) => number;

const SECOND = 1000;

/** Looks up a time zone by its IANA name, or throws a `ConfigurationError`. */
export function readZone(timeZone: string): OffsetAt {
  if (timeZone === 'UTC') return () => 0;
  const unknown = `Unknown time zone ${quote(timeZone)}: give an IANA name such as 'Europe/Rome'.`;
  // Only newer versions of Node take an offset such as +01:00, and every host must be able to read a stored zone.
  if (!/^[a-z]/i.test(timeZone)) throw new ConfigurationError(unknown);
  let formatter: Intl.DateTimeFormat;
  try {
    formatter = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
  } catch {
    throw new ConfigurationError(unknown);
  }
  return (instant) => {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      /GMT([^\d])(\d+):(\d+)(?::(\d+))?/.exec(formatter.format(instant)) ?? [];
    const offset = (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * SECOND;
    return sign === '+' ? offset : -offset;
  };
}

/**
 * The first second at which a zone has its new offset, given an instant before the clock change and an instant after.
 */
export function findChange(offsetAt: OffsetAt, before: number, after: number): number {
  const oldOffset = offsetAt(before);
  while (after - before > SECOND) {
    const middle = before + Math.floor((after - before) / 2 / SECOND) * SECOND;
    if (offsetAt(middle) === oldOffset) before = middle;
    else after = middle;
  }
  return after;
}

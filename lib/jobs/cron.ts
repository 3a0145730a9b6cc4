import { isDate } from 'node:util/types';
import { z } from 'zod';
import { ConfigurationError } from '../contracts/errors';
import { integer, optionsObject, parseOrThrow } from '../support/parse';
import { quote } from '../support/text';
import { parseCronFields, type CronFields } from './cron-fields';
import { findChange, readZone, type OffsetAt } from './time-zones';

// This file searches for the occurrences of a cron expression. cron-parser's own search is not used, because near a
// clock change its answers depend on where it starts. A "wall time" is a local clock reading, held as if it were a UTC
// instant.

/** Options of {@link nextOccurrences}. */
export interface NextOccurrencesOptions {
  /** An IANA name such as `'Europe/Rome'`. The default is UTC. */
  timeZone?: string;
  /** The results are strictly after this instant. The default is now. */
  after?: Date;
  /** How many to return, up to 100,000. The default is 1. */
  count?: number;
}

const SECOND = 1000;
const DAY = 86_400_000;
const MONDAY = 1;
const FRIDAY = 5;
/** The rarest day, a fifth Monday or the like in February, can be 40 years away. */
const LONGEST_GAP = 41 * 366 * DAY;
const MAX_CRON_LENGTH = 200;
const MAX_ZONE_LENGTH = 64;
const CACHE_SIZE = 1000;

const optionsSchema = optionsObject({
  timeZone: z.unknown().optional(),
  after: z
    .custom<Date>((value) => isDate(value) && Math.abs(value.getUTCFullYear()) <= 9999, {
      error: (issue) => `must be a valid Date up to the year 9999, not ${quote(issue.input)}`,
    })
    .optional(),
  count: integer(0, 100_000).default(1),
});

const fieldsOf = cached(parseCronFields);
const offsetsOf = cached(readZone);

/**
 * The next instants at which a cron expression fires. A local time that a clock change skips fires as much later as the
 * clock jumped. A local time that a clock change repeats fires only the first time. An expression that covers all 24
 * hours follows the clock instead, so it keeps firing through a repeated hour.
 *
 * @example
 * ```ts
 * const nextThree = nextOccurrences('30 2 * * *', { timeZone: 'Europe/Rome', count: 3 });
 * ```
 */
export function nextOccurrences(cron: string, options: NextOccurrencesOptions = {}): Date[] {
  const { timeZone, after, count } = parseOrThrow(optionsSchema, options, 'nextOccurrences options');
  const checked = checkCron(cron, timeZone);
  const fields = fieldsOf(checked.cron);
  const offsetAt = offsetsOf(checked.timeZone);
  let instant = Math.floor((after?.getTime() ?? Date.now()) / SECOND) * SECOND;
  const occurrences: Date[] = [];
  while (occurrences.length < count) {
    instant = firstInstant(fields, offsetAt, instant + SECOND);
    occurrences.push(new Date(instant));
  }
  return occurrences;
}

/** Returns the expression and the zone (UTC if undefined) as they are stored, or throws a `ConfigurationError`. */
export function checkCron(cron: unknown, timeZone: unknown): { cron: string; timeZone: string } {
  const checked = {
    cron: normalise(cron, 'cron expression', MAX_CRON_LENGTH),
    timeZone: timeZone === undefined ? 'UTC' : normalise(timeZone, 'time zone', MAX_ZONE_LENGTH),
  };
  fieldsOf(checked.cron);
  offsetsOf(checked.timeZone);
  return checked;
}

function normalise(value: unknown, subject: string, maxLength: number): string {
  if (typeof value !== 'string') throw new ConfigurationError(`A ${subject} must be text, not ${quote(value)}.`);
  if (value.length > maxLength) {
    throw new ConfigurationError(`A ${subject} may have at most ${maxLength} characters, not ${value.length}.`);
  }
  return value.trim().replace(/\s+/g, ' ');
}

/**
 * The first occurrence at or after `start`. The search goes a day at a time, and relies on the fact that no zone
 * changes its clock twice in two days.
 */
function firstInstant(fields: CronFields, offsetAt: OffsetAt, start: number): number {
  for (let from = start; ;) {
    const oldOffset = offsetAt(from - DAY);
    const newOffset = offsetAt(from + DAY);
    let instant = firstWallTime(fields, from + oldOffset) - oldOffset;
    if (oldOffset !== newOffset) {
      const change = findChange(offsetAt, from - DAY, from + DAY);
      const jump = fields.hours.length === 24 ? 0 : newOffset - oldOffset;
      // Times that the change skips are read on the old clock. Times that it repeats are not read again on the new
      // clock.
      const oldClockEnds = change + Math.max(jump, 0);
      const newClockBegins = change + Math.max(-jump, 0);
      const onNewClock = firstWallTime(fields, Math.max(from, newClockBegins) + newOffset) - newOffset;
      instant = instant < oldClockEnds ? Math.min(instant, onNewClock) : onNewClock;
    }
    if (instant <= from + DAY) return instant;
    // The zone's offset may have changed by `instant`, but by less than two days, so the search can jump to that far
    // before.
    from = Math.max(from + DAY, instant - 2 * DAY);
  }
}

/** The first wall time at or after `from` that matches the fields. */
function firstWallTime(fields: CronFields, from: number): number {
  for (let day = Math.floor(from / DAY) * DAY; day < from + LONGEST_GAP; day += DAY) {
    const second = matchesDay(fields, day) ? firstSecondOfDay(fields, (from - day) / SECOND) : undefined;
    if (second !== undefined) return day + second * SECOND;
  }
  throw new ConfigurationError(`The cron expression ${quote(fields.cron)} never fires again.`);
}

function firstSecondOfDay(fields: CronFields, from: number): number | undefined {
  for (const hour of fields.hours) {
    if ((hour + 1) * 3600 <= from) continue;
    for (const minute of fields.minutes) {
      const start = hour * 3600 + minute * 60;
      const second = start + 60 > from ? fields.seconds.find((value) => start + value >= from) : undefined;
      if (second !== undefined) return start + second;
    }
  }
  return undefined;
}

function matchesDay(fields: CronFields, day: number): boolean {
  const date = new Date(day);
  if (!fields.months.includes(date.getUTCMonth() + 1)) return false;
  const dayOfMonth = date.getUTCDate();
  const dayOfWeek = date.getUTCDay();
  const monthEndsWithin = (days: number): boolean => new Date(day + days * DAY).getUTCMonth() !== date.getUTCMonth();
  const isWorkday = dayOfWeek >= MONDAY && dayOfWeek <= FRIDAY;
  const daysToNextWorkday = dayOfWeek === FRIDAY ? 3 : 1;
  const byDate =
    fields.daysOfMonth.includes(dayOfMonth) ||
    (fields.lastDay && monthEndsWithin(1)) ||
    (fields.lastWorkday && isWorkday && monthEndsWithin(daysToNextWorkday));
  const isNthInMonth = fields.nthInMonth === undefined || fields.nthInMonth === Math.ceil(dayOfMonth / 7);
  const byWeekday =
    (fields.daysOfWeek.includes(dayOfWeek) && isNthInMonth) ||
    (fields.lastDaysOfWeek.includes(dayOfWeek) && monthEndsWithin(7));
  return fields.eitherDay ? byDate || byWeekday : byDate && byWeekday;
}

/** Remembers a function's results. The cache is bounded, since the keys can come from an application's users. */
function cached<T>(compute: (key: string) => T): (key: string) => T {
  const results = new Map<string, T>();
  return (key) => {
    const result = results.get(key) ?? compute(key);
    if (results.size >= CACHE_SIZE && !results.has(key)) results.clear();
    results.set(key, result);
    return result;
  };
}

import ms, { type StringValue } from 'ms';
import { z } from 'zod';
import type { Duration } from '../contracts/duration';
import { quote } from './text';

/** The longest wait that a Node timer can hold; a longer one would fire at once. */
export const MAX_TIMER_MS = 24 * 86_400_000;

export const MAX_DURATION_MS = 100 * 365.25 * 86_400_000;
const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;
const MONTHS = /\d *(mo|mos|mon|mons|mths?|months?)$/i;

/** Builds a schema that reads a {@link Duration} as whole milliseconds within the given bounds. */
export function duration(min = 0, max = MAX_DURATION_MS): z.ZodType<number, Duration> {
  return z.custom<Duration>().transform((value, context) => {
    const text = typeof value === 'string' ? value.trim() : '';
    const millis: unknown = text ? ms(text as StringValue) : value;
    const misreading = misreadMonths(text, max);
    if (misreading) {
      context.addIssue(`${quote(value)} ${misreading}`);
    } else if (typeof millis !== 'number' || Number.isNaN(millis)) {
      const advice = MONTHS.test(text)
        ? "months differ in length, so use days, such as '90d'"
        : "give milliseconds, or one number and a unit such as '90s'";
      context.addIssue(`${quote(value)} is not a duration; ${advice}`);
    } else if (millis < min || millis > max) {
      context.addIssue(`must be from ${ms(min)} to ${ms(max)}, not ${quote(value)}`);
    }
    return Math.ceil(millis as number);
  });
}

/** A {@link duration} that a timer has to wait for. */
export function timerDuration(min = 0): z.ZodType<number, Duration> {
  return duration(min, MAX_TIMER_MS);
}

/**
 * A {@link duration} after which data is deleted. It refuses a small number as text, such as `'180'` from an
 * environment variable, which was surely not meant as milliseconds.
 */
export function deletionAge(): z.ZodType<number, Duration> {
  const withUnit = z.custom<Duration>().superRefine((value, context) => {
    const problem = misreadAge(value);
    if (problem) context.addIssue(`${quote(value)} ${problem}`);
  });
  return withUnit.pipe(duration());
}

/** The number that the pattern's first group captures, or NaN if the value does not match. */
function countIn(value: unknown, pattern: RegExp): number {
  return Number(typeof value === 'string' ? pattern.exec(value.trim())?.[1] : undefined);
}

/** Why text such as `'6M'` is refused: many libraries read a capital M as months, but `ms` reads it as minutes. */
function misreadMonths(text: string, max: number): string | undefined {
  const count = countIn(text, /^(-?\d*\.?\d+) *M$/);
  if (Number.isNaN(count)) return undefined;
  const days = Number((count * 30).toFixed(2));
  const asMonths = days * DAY_MS <= max ? `'${days}d' for months or ` : '';
  return `would be minutes, not months; write ${asMonths}'${count}m' for minutes`;
}

/** Why {@link deletionAge} refuses a value that other durations accept, or undefined if it does not. */
export function misreadAge(value: unknown): string | undefined {
  const count = countIn(value, /^(\d*\.?\d+)$/);
  if (!(count > 0 && count < MINUTE_MS)) return undefined;
  return `has no unit and would be ${count} ms; give one, as in '180d' for days or '6m' for minutes`;
}

/** Whether an age in milliseconds was more likely meant as days or seconds. */
export function looksLikeAnotherUnit(millis: number): boolean {
  // A count of seconds for some days, such as 604800, is a multiple of 86,400. Real milliseconds that are such a
  // multiple are nearly always whole hours too.
  return (millis > 0 && millis < MINUTE_MS) || (millis % 86_400 === 0 && millis % 3_600_000 !== 0);
}

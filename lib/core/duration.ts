import ms, { type StringValue } from 'ms';
import { z } from 'zod';
import { quote } from './text';

/** Milliseconds, or text such as `'30s'`, `'30 seconds'` or `'24h'`. */
export type Duration = number | string;

/** The longest wait that a Node timer can hold; a longer one would fire at once. */
export const MAX_TIMER_MS = 24 * 86_400_000;

const MAX_DURATION_MS = 100 * 365.25 * 86_400_000;

/** Builds a schema that reads a {@link Duration} as whole milliseconds within the given bounds. */
export function duration(min = 0, max = MAX_DURATION_MS): z.ZodType<number, Duration> {
  return z.custom<Duration>().transform((value, context) => {
    const text = typeof value === 'string' ? value.trim() : '';
    const millis: unknown = text ? ms(text as StringValue) : value;
    if (typeof millis !== 'number' || Number.isNaN(millis)) {
      context.addIssue(`${quote(value)} is not a duration; give milliseconds, or one number and a unit such as '90s'`);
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

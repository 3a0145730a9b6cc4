import { types } from 'node:util';
import { z } from 'zod';
import type { Identifier } from '../contracts/identifier';
import { LIMITS } from '../contracts/limits';
import { integer } from './parse';
import { quote, UNSTORABLE } from './text';

/** The stream that always exists. */
export const DEFAULT_STREAM = 'default';

/** `maxLength` counts UTF-16 code units, as SQL Server's columns do. zod's own `max` counts code points. */
function text(maxLength: number): z.ZodString {
  return z
    .string({ error: (issue) => `must be text, not ${quote(issue.input)}` })
    .min(1, { error: 'must not be empty', abort: true })
    .refine((value) => value.length <= maxLength, {
      error: `is longer than the limit of ${maxLength} characters`,
      abort: true,
    })
    .refine((value) => !UNSTORABLE.test(value), 'holds a NUL or half a surrogate pair, which cannot be stored');
}

/** A name of at most `maxLength` characters. Spaces around it are refused, since SQL Server ignores trailing ones. */
export function name(maxLength: number): z.ZodType<string, string> {
  return text(maxLength).refine((value) => value === value.trim() && !/\p{Cc}/u.test(value), {
    error: (issue) => `${quote(issue.input)} must have no control characters and no space at either end`,
  });
}

export const streamName = name(LIMITS.streamName);

/** A deduplication or ordering key, kept exactly as given. */
export const key = text(LIMITS.identifier);

export const identifier = z.preprocess((value: Identifier, context) => {
  if (typeof value === 'number' && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
    context.addIssue(`${value} is not a number that keeps its digits; give it as text`);
  }
  return typeof value === 'number' || typeof value === 'bigint' ? String(value) : value;
}, text(LIMITS.identifier));

export const priority = integer(-LIMITS.int32, LIMITS.int32);

const zonedText = z.iso.datetime({ offset: true });

/**
 * Reads a Date, or ISO text with a time zone, and gives ISO text in UTC. Text with no zone is refused, because its
 * meaning would depend on where the process runs.
 */
export const instant = z.custom<Date | string>().transform((value, context) => {
  const date = typeof value === 'string' && zonedText.safeParse(value.trim()).success ? new Date(value.trim()) : value;
  if (types.isDate(date) && date.getUTCFullYear() >= 1 && date.getUTCFullYear() <= 9999) return date.toISOString();
  context.addIssue(`must be a Date of the years 1 to 9999, or text like '2027-01-31T09:00:00Z', not ${quote(value)}`);
  return z.NEVER;
});

/** A message id in the form that is stored, or undefined for a value that cannot be one. */
export function toMessageId(value: unknown): string | undefined {
  return z.guid().safeParse(typeof value === 'string' ? value.trim().toLowerCase() : value).data;
}

/** The type of a MessageFailed is the name of the type that failed, followed by this. */
export const FAILURE_SUFFIX = ':failed';

/** The type of any stored message, which for a MessageFailed is longer than a definition's name may be. */
export const storedTypeName = name(LIMITS.typeName + FAILURE_SUFFIX.length);

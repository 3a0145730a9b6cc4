// Parsers for the values of flags. Commander prints the error that one throws, after the flag's name.
import { InvalidArgumentError } from 'commander';
import ms, { type StringValue } from 'ms';
import { z } from 'zod';

export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

const isoTime = z.union([z.iso.date(), z.iso.datetime({ offset: true })]);

/**
 * Reads a duration, or gives undefined if the text is none. A unit is required, because a bare 30 would be
 * milliseconds, and `purge --older-than 30` would delete everything.
 */
function millisOf(text: string): number | undefined {
  const count = /^([\d.]+) *M$/.exec(text.trim())?.[1];
  if (count !== undefined) {
    throw new InvalidArgumentError(
      `That would be minutes, not months. Write ${Number(count) * 30}d for months or ${count}m for minutes.`,
    );
  }
  return /^\d.*[a-z]$/i.test(text.trim()) ? ms(text.trim() as StringValue) : undefined;
}

export function parseDuration(text: string): number {
  const millis = millisOf(text);
  if (millis === undefined)
    throw new InvalidArgumentError('That is not a duration. Give a number and a unit, such as 30s.');
  return millis;
}

export function parseTime(text: string): Date {
  if (isoTime.safeParse(text).success) return new Date(text);
  const age = millisOf(text);
  if (age !== undefined) return new Date(Date.now() - age);
  if (/\d *(mo|mth)/i.test(text)) throw new InvalidArgumentError('Months differ in length, so use days, such as 90d.');
  throw new InvalidArgumentError(
    'Give an age such as 180d or 6m (minutes), a date, or a time such as 2027-01-31T09:00:00Z.',
  );
}

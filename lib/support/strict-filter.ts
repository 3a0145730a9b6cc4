import type { z } from 'zod';
import { ValidationError } from '../contracts/errors';
import { parseOrThrow } from './parse';

/**
 * Parses the filter of an operation that cancels or deletes. An empty filter and an `undefined` field are refused,
 * because a value that the caller failed to fill in must not make the filter match more.
 */
export function parseStrictFilter<Filter extends object>(
  schema: z.ZodType<Filter> & { readonly shape: object },
  given: unknown,
  subject: string,
): Filter {
  const filter = parseOrThrow(schema, given, subject, ValidationError);
  const unset = Object.entries(given as object).find(([, value]) => value === undefined);
  if (unset) throw new ValidationError(`${subject}: ${unset[0]} is undefined. Give it a value, or leave it out.`);
  if (Object.keys(filter).length > 0) return filter;
  throw new ValidationError(`${subject}: the filter is empty. Give any of ${Object.keys(schema.shape).join(', ')}.`);
}

import { z } from 'zod';
import { ConfigurationError } from '../contracts/errors';
import { quote } from './text';

/** The schema of an options object. Its error for an unknown key names that key, and lists the known ones. */
export function optionsObject<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `unknown option ${issue.keys.map(quote).join(', ')}; the options are ${Object.keys(shape).join(', ')}`
        : undefined,
  });
}

/** The schema of an integer within bounds. Its error states the bounds. */
export function integer(min: number, max: number): z.ZodType<number, number> {
  return z.custom<number>((value) => Number.isInteger(value) && (value as number) >= min && (value as number) <= max, {
    error: (issue) => `must be a whole number from ${min} to ${max}, not ${quote(issue.input)}`,
  });
}

/** The schema of any function, which is passed through as it is. */
export function callback<F>(): z.ZodType<F, F> {
  return z.custom<F>((value) => typeof value === 'function', 'must be a function');
}

/** Parses `value`, or throws one error that starts with `subject` and names each wrong field. */
export function parseOrThrow<T>(
  schema: z.ZodType<T>,
  value: unknown,
  subject: string,
  Failure: new (message: string) => Error = ConfigurationError,
): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const problems = result.error.issues.map((issue) => {
    const reason = issue.code === 'invalid_key' ? issue.issues[0]?.message : issue.message;
    return issue.path.length > 0 ? `${z.core.toDotPath(issue.path)}: ${reason}` : reason;
  });
  throw new Failure(`${subject}: ${problems.join('; ')}`);
}

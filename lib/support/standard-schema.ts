// Runs a payload's schema, whichever library it comes from, and words the issues that the schema finds.
import { types } from 'node:util';
import { z } from 'zod';
import type { PayloadSchema, SchemaResult } from '../contracts/definition';
import { ConfigurationError } from '../contracts/errors';
import { isSynchronous } from './synchronous-schema';

type Result = SchemaResult<unknown>;

const SHOWN_ISSUES = 5;

/** Whether a value is a Standard Schema. It need not be an object: arktype's schemas are functions. */
export function isStandardSchema(value: unknown): value is PayloadSchema {
  return typeof (value as Partial<PayloadSchema> | null)?.['~standard']?.validate === 'function';
}

/**
 * Validates a value, and gives the result or a native promise of it. A result that has `issues` is a refusal, even if
 * it also has a `value`.
 *
 * A zod schema is run through zod's own methods. Its Standard Schema method tries a synchronous parse first, and drops
 * the promise of any asynchronous check that it meets. That check would run twice, and if it rejected, the unhandled
 * rejection would end the process.
 */
export function validate(schema: PayloadSchema, value: unknown): Result | Promise<Result> {
  if (!isZod(schema)) return validateByStandard(schema, value);
  return isSynchronous(schema) ? fromZod(schema.safeParse(value)) : awaitResult(schema.safeParseAsync(value), fromZod);
}

/** Whether the schema refuses the value synchronously. For a schema that returns a promise, the answer is false. */
export function refusesAtOnce(schema: PayloadSchema, value: unknown): boolean {
  try {
    const result = validateByStandard(schema, value);
    if (!types.isPromise(result)) return Boolean((result as Result).issues);
    result.catch(() => undefined);
    return false;
  } catch {
    return true;
  }
}

/** Goes by the vendor's name and not by `instanceof`, so that any version and any copy of zod is recognised. */
function isZod(schema: PayloadSchema): schema is z.ZodType {
  return (schema['~standard'] as { vendor?: string }).vendor === 'zod' && 'safeParseAsync' in schema;
}

function fromZod(result: z.ZodSafeParseResult<unknown>): Result {
  return result.success ? { value: result.data } : { issues: result.error.issues };
}

function validateByStandard(schema: PayloadSchema, value: unknown): Result | Promise<Result> {
  const answer = schema['~standard'].validate(value);
  // Any thenable is awaited. A promise of Bluebird or Zone.js has no `issues`, so it would otherwise pass for a success
  // with no value.
  const isPending = typeof (answer as Partial<PromiseLike<Result>> | undefined)?.then === 'function';
  return isPending ? awaitResult(answer as PromiseLike<Result>, requireResult) : requireResult(answer);
}

async function awaitResult<T>(answer: PromiseLike<T>, read: (answer: T) => Result): Promise<Result> {
  return read(await answer);
}

function requireResult(answer: unknown): Result {
  if (typeof answer === 'object' && answer !== null) return answer;
  const kind = answer === null ? 'null' : typeof answer;
  throw new ConfigurationError(`A schema's validate() must give { value } or { issues }, but gave ${kind}.`);
}

/** Names the first few fields that were refused. */
export function describeIssues(root: string, result: Result): string {
  // The issues and paths are copied into plain arrays. arktype's are subclasses of Array, whose `slice` and `map` would
  // construct that subclass again.
  const issues = [...(result.issues ?? [])];
  if (issues.length === 0) return `${root}: the schema refused it`;
  const shown = issues.slice(0, SHOWN_ISSUES).map(({ path, message }) => {
    const keys = Array.from(path ?? [], (segment) => (typeof segment === 'object' ? segment?.key : segment) ?? 'null');
    return `${z.core.toDotPath([root, ...keys])}: ${message}`;
  });
  return shown.join('; ') + (issues.length > shown.length ? `; and ${issues.length - shown.length} more` : '');
}

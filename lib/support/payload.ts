import { isDeepStrictEqual, types } from 'node:util';
import type { PayloadSchema, SchemaResult } from '../contracts/definition';
import { ValidationError } from '../contracts/errors';
import { InvalidMessageError } from './handler-errors';
import { refusal, toJson, type JsonBounds, type LossyValue, type Path } from './json';
import { readJson } from './read-json';
import { describeIssues, validate } from './standard-schema';

/** A value, or a promise of it if an asynchronous schema must be waited for. Most schemas need no promise. */
export type Eventually<T> = T | Promise<T>;

/** Calls `next` with the value: at once if the value is there, or else when its promise resolves. */
function after<T, R>(value: Eventually<T>, next: (value: T) => Eventually<R>): Eventually<R> {
  return types.isPromise(value) ? (value as Promise<T>).then(next) : next(value as T);
}

/**
 * Checks a payload and gives the text to store, or null for `undefined`. What is stored is the schema's input, so that
 * defaults and transforms are applied once, by the worker.
 */
export function encodePayload(
  schema: PayloadSchema | undefined,
  payload: unknown,
  bounds: JsonBounds,
): Eventually<string | null> {
  const { text, lossy } = payload === undefined ? { text: null, lossy: [] } : toJson(payload, bounds);
  if (!schema) {
    if (lossy[0]) throw lossyRefusal(bounds, lossy[0]);
    return text;
  }
  return after(validate(schema, payload), (direct) => {
    if (direct.issues) throw new ValidationError(`${bounds.subject}: ${describeIssues(bounds.root, direct)}`);
    if (lossy.length === 0) return text;
    return after(validate(schema, readJson(text as string)), (stored) => {
      const changed = lossy.find(({ path }) => !survives(path, direct, stored));
      if (changed) throw lossyRefusal(bounds, changed);
      return text;
    });
  });
}

/** Runs a stored payload through its schema. */
export function parsePayload(schema: PayloadSchema | undefined, stored: unknown): Eventually<unknown> {
  if (!schema) return stored;
  return after(validate(schema, stored), (result) => {
    if (!result.issues) return result.value;
    throw new InvalidMessageError(`The stored payload does not pass its schema: ${describeIssues('payload', result)}`);
  });
}

/**
 * Whether the Date or instance at `path` reaches the handler unchanged, as a Date does with `z.coerce.date()`. `direct`
 * is the schema's result for the original payload, and `stored` its result after a round trip through JSON.
 */
function survives(path: Path, direct: SchemaResult<unknown>, stored: SchemaResult<unknown>): boolean {
  if (stored.issues) return false;
  const pick = (root: unknown): unknown =>
    path.reduce((value, key) => (value as Record<string, unknown> | undefined)?.[key], root);
  const field = pick(direct.value);
  // Only this field is compared if the result still has it, because another field may have a random default.
  return field === undefined
    ? isDeepStrictEqual(direct.value, stored.value)
    : isDeepStrictEqual(field, pick(stored.value));
}

export function lossyRefusal(bounds: JsonBounds, { path, value }: LossyValue): ValidationError {
  const reason = types.isDate(value)
    ? 'is a Date, which would arrive as text; send date.toISOString(), or declare a payload field as z.coerce.date()'
    : `is an instance of ${value.constructor?.name ?? 'a class'}, which would not arrive as one; send a plain object`;
  return refusal(bounds, path, reason);
}

import { inspect } from 'node:util';
import type { ErrorInfo } from '../contracts/error-info';
import { ERROR_LIMITS } from '../contracts/limits';
import { storableText } from './text';

const UNREADABLE: ErrorInfo = { name: 'NonError', message: 'The thrown value could not be read.' };
/** Bounds the walk up a value's prototypes, because a proxy can have an endless chain of them. */
const MAX_CLASSES = 20;

/**
 * How many more errors, and how many more characters of stack, may be kept from the causes and members of one error.
 */
interface Remaining {
  errors: number;
  stack: number;
}

/**
 * Turns whatever was thrown, with its code, causes and members, into text that any database can store. Never throws.
 */
export function describeError(thrown: unknown): ErrorInfo {
  const own = describeOne(thrown, ERROR_LIMITS.message, ERROR_LIMITS.stack, 2);
  const remaining = { errors: ERROR_LIMITS.chainErrors, stack: ERROR_LIMITS.allChainStacks };
  return { ...own, ...describeChain([thrown], remaining) };
}

/**
 * What to call an error in a log or a trace. That is normally its `name`, which a minifier leaves alone. But
 * `class PaymentError extends Error {}` only inherits the name 'Error', so the name of its class says more. Never
 * throws.
 */
export function errorClass(thrown: unknown): string {
  const { name } = describeOne(thrown, 1, 0, 0);
  const [own, ...inherited] = classesOf(thrown);
  // Case is ignored, because `pg` gives its DatabaseError the name 'error'.
  const isInherited = inherited.some((parent) => parent.toLowerCase() === name.toLowerCase());
  return own && isInherited ? storableText(own, ERROR_LIMITS.name) : name;
}

/** An error's message with the codes and causes that explain it, for one line of a log. */
export function withReasons({ message, code, cause, errors = [] }: ErrorInfo): string {
  const unmentioned = (reasons: readonly ErrorInfo[], label: string): string[] =>
    reasons.flatMap((reason) => {
      const text = withReasons(reason);
      return message.includes(text) ? [] : `${label} ${reason.name}: ${text}`;
    });
  const own = code === undefined || message.includes(String(code)) ? message : `${message} [${code}]`;
  return [own, ...unmentioned(errors, 'including'), ...unmentioned(cause ? [cause] : [], 'caused by')].join('; ');
}

/**
 * The name, message and stack of one error, without its causes. `depth` is how deep to show a value that is no error.
 */
function describeOne(thrown: unknown, messageLength: number, stackLength: number, depth: number): ErrorInfo {
  try {
    const { name, message, stack } = Object(thrown) as Record<string, unknown>;
    if (typeof message !== 'string') {
      return { name: 'NonError', message: storableText(show(thrown, depth), messageLength) };
    }
    // A refused connection to a host with several addresses is an AggregateError with no message of its own.
    const text = message === '' ? membersOf(thrown).map(String).join('; ') : message;
    return {
      name: storableText(typeof name === 'string' ? name : 'Error', ERROR_LIMITS.name),
      message: storableText(text, messageLength),
      ...(typeof stack === 'string' && stackLength > 0 && { stack: storableText(stack, stackLength) }),
    };
  } catch {
    return UNREADABLE;
  }
}

function show(value: unknown, depth: number): string {
  if (typeof value === 'string') return value;
  const text = inspect(value, { depth, maxStringLength: 1000 });
  // The value may hold a QueryFailedError, whose parameters are the application's data.
  return depth > 0 && /\bparameters: /.test(text) ? show(value, 0) : text;
}

/**
 * Describes the code, cause and members of the last error in `path`. The path runs from the error that was thrown down
 * to that one, and serves to stop at a cycle.
 */
function describeChain(path: readonly unknown[], remaining: Remaining): Pick<ErrorInfo, 'code' | 'cause' | 'errors'> {
  const error = path.at(-1);
  const describeNext = (next: unknown): ErrorInfo[] => {
    // Some libraries have a method called `cause`.
    if (next === undefined || next === null || typeof next === 'function' || path.includes(next)) return [];
    if (remaining.errors === 0 || path.length > ERROR_LIMITS.chainDepth) return [];
    // A cause that is no error may be a whole request with its credentials, so only its top level is shown.
    const own = describeOne(next, ERROR_LIMITS.chainMessage, Math.min(ERROR_LIMITS.chainStack, remaining.stack), 0);
    remaining.errors--;
    remaining.stack -= own.stack?.length ?? 0;
    return [{ ...own, ...describeChain([...path, next], remaining) }];
  };
  const code = fieldOf(error, 'code');
  const [cause] = describeNext(fieldOf(error, 'cause'));
  // The `errors` of other classes are mostly the findings of a validator, with the values that it refused.
  const isAggregate = [fieldOf(error, 'name'), ...classesOf(error)].includes('AggregateError');
  const errors = isAggregate ? membersOf(error).flatMap(describeNext) : [];
  return {
    ...(typeof code === 'string' && { code: storableText(code, ERROR_LIMITS.code) }),
    ...(Number.isFinite(code) && { code: code as number }),
    ...(cause && { cause }),
    ...(errors.length > 0 && { errors }),
  };
}

/** The first few entries of an error's `errors`, as an AggregateError has them. */
function membersOf(error: unknown): unknown[] {
  try {
    const { errors } = error as { errors?: unknown };
    if (!Array.isArray(errors)) return [];
    return Array.from({ length: Math.min(errors.length, ERROR_LIMITS.members) }, (_, index): unknown => errors[index]);
  } catch {
    return [];
  }
}

/**
 * The names of a value's class and of the classes that it extends. Unlike `instanceof`, names also work for an error
 * from another realm, such as a `vm` context.
 */
function classesOf(value: unknown): string[] {
  const names: string[] = [];
  try {
    let prototype: unknown = Object.getPrototypeOf(value);
    for (let count = 0; prototype && count < MAX_CLASSES; count++, prototype = Object.getPrototypeOf(prototype)) {
      const name = fieldOf(fieldOf(prototype, 'constructor'), 'name');
      if (typeof name === 'string' && name !== '') names.push(name);
    }
  } catch {
    // Null has no prototype, and a proxy may refuse to give its own.
  }
  return names;
}

/** Reads a field of any thrown value. Never throws. */
export function fieldOf(value: unknown, field: PropertyKey): unknown {
  try {
    return (Object(value) as Record<PropertyKey, unknown>)[field];
  } catch {
    // A getter or a revoked proxy that throws must not hide the rest of the error.
    return undefined;
  }
}

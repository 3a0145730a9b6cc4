import { types } from 'node:util';
import { z } from 'zod';
import { ValidationError } from '../contracts/errors';
import { LIMITS } from '../contracts/limits';
import { readJson } from './read-json';

export type Path = (string | number)[];

/** A Date or a class instance: JSON can write it, but reads back something else. */
export interface LossyValue {
  readonly path: Path;
  readonly value: object;
}

/** How large a value may be, and how errors about it are worded. */
export interface JsonBounds {
  /** How an error begins, such as "Cannot enqueue 'order.placed'". */
  readonly subject: string;
  /** What the value is called at the start of a field's path, such as 'payload'. */
  readonly root: string;
  readonly maxBytes: number;
  /** What an error calls `maxBytes`, such as 'maxPayloadBytes'. */
  readonly limitName: string;
}

/** The error that refuses the field at `path`. */
export function refusal(bounds: JsonBounds, path: Path, reason: string): ValidationError {
  const field = z.core.toDotPath([bounds.root, ...path]);
  return new ValidationError(`${bounds.subject}: ${field.length > 200 ? `${field.slice(0, 200)}…` : field} ${reason}`);
}

/**
 * Writes a value as JSON, and refuses whatever JSON would drop or change. Dates and class instances are the exception:
 * they are written and listed in `lossy`, because the caller may have a schema that rebuilds them.
 */
export function toJson(value: unknown, bounds: JsonBounds): { text: string; lossy: LossyValue[] } {
  const checker = new JsonChecker(bounds);
  checker.visit(value);
  const text = checker.hasNegativeZero ? stringifyKeepingSign(value) : JSON.stringify(value);
  // A UTF-16 code unit takes at most three bytes in UTF-8, so the bytes of a short text need not be counted.
  if (text.length * 3 > bounds.maxBytes && Buffer.byteLength(text) > bounds.maxBytes) throw checker.tooLarge();
  return { text, lossy: checker.lossy };
}

/** Looks at every field before anything is written, so that a huge or deep value is refused early and cheaply. */
class JsonChecker {
  readonly lossy: LossyValue[] = [];
  hasNegativeZero = false;
  /** A lower bound on the size of the JSON for the fields that have been visited. */
  private minimumBytes = 0;
  private readonly path: Path = [];
  private readonly ancestors: object[] = [];

  constructor(private readonly bounds: JsonBounds) {}

  visit(value: unknown): void {
    this.minimumBytes += typeof value === 'string' ? value.length + 2 : 1;
    if (this.minimumBytes > this.bounds.maxBytes) throw this.tooLarge();
    switch (typeof value) {
      case 'string':
      case 'boolean':
        return;
      case 'number':
        if (!Number.isFinite(value)) throw this.refuse(`is ${value}, which JSON turns into null`);
        this.hasNegativeZero ||= Object.is(value, -0);
        return;
      case 'object':
        if (value !== null) this.visitObject(value);
        return;
      case 'undefined':
        throw this.refuse('is undefined, which JSON turns into null; use null');
      case 'bigint':
        throw this.refuse('is a BigInt, which JSON cannot hold; send it as text');
      default:
        throw this.refuse(`is a ${typeof value}, which JSON cannot hold`);
    }
  }

  tooLarge(): ValidationError {
    const { limitName, maxBytes } = this.bounds;
    return refusal(this.bounds, [], `is over ${limitName} (${maxBytes} bytes); store it elsewhere and send its id`);
  }

  private visitObject(value: object): void {
    if (this.ancestors.includes(value)) throw this.refuse('is a circular reference');
    if (this.ancestors.length >= LIMITS.nestingDepth) {
      throw this.refuse(`is nested deeper than the limit of ${LIMITS.nestingDepth} levels`);
    }
    this.ancestors.push(value);
    if (Array.isArray(value)) {
      for (let index = 0; index < value.length; index++) this.visitField(index, value[index]);
    } else {
      if (!isPlain(value)) this.noteInstance(value);
      for (const key of Object.keys(value)) {
        const field = (value as Record<string, unknown>)[key];
        this.minimumBytes += field === undefined ? 0 : key.length;
        if (field !== undefined) this.visitField(key, field);
      }
    }
    this.ancestors.pop();
  }

  private visitField(key: string | number, value: unknown): void {
    this.path.push(key);
    this.visit(value);
    this.path.pop();
  }

  private noteInstance(value: object): void {
    const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
    if (kind !== 'Object' && !types.isDate(value)) {
      throw this.refuse(`is of type ${kind}, which JSON cannot hold; send a plain object, an array or text`);
    }
    this.lossy.push({ path: [...this.path], value });
  }

  private refuse(reason: string): ValidationError {
    return refusal(this.bounds, this.path, reason);
  }
}

/**
 * Whether a value is a plain object. It goes by the length of the prototype chain, because each realm, such as a `vm`
 * context, has an `Object.prototype` of its own.
 */
function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** As `JSON.stringify`, but keeps -0, which that writes as 0 even though `JSON.parse` can read it. */
function stringifyKeepingSign(value: unknown): string {
  if (Object.is(value, -0)) return '-0';
  if (Array.isArray(value)) return `[${value.map(stringifyKeepingSign).join(',')}]`;
  if (typeof value !== 'object' || value === null || ('toJSON' in value && typeof value.toJSON === 'function')) {
    return JSON.stringify(value);
  }
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return `{${fields.map(([key, field]) => `${JSON.stringify(key)}:${stringifyKeepingSign(field)}`).join(',')}}`;
}

/** Reads a column of JSON, in which NULL stands for no value. */
export function parseJson(text: string | null): unknown {
  return text === null ? undefined : readJson(text);
}

import { inspect } from 'node:util';

/** Shows a value inside an error message: quoted, escaped and short. */
export function quote(value: unknown): string {
  return inspect(value, { depth: 0, maxStringLength: 80, maxArrayLength: 5, breakLength: Infinity });
}

/** NUL and lone surrogates, which a text column refuses or changes. */
export const UNSTORABLE = /[\0\p{Surrogate}]/u;

/**
 * Cuts text to a length, and replaces what a text column cannot hold. The cut never leaves half of a surrogate pair.
 */
export function storableText(text: string, maxLength: number): string {
  const short = text.length > maxLength ? `${text.slice(0, maxLength - 1).replace(/\p{Surrogate}$/u, '')}…` : text;
  return short.replace(new RegExp(UNSTORABLE, 'gu'), '\uFFFD');
}

/** Names the type of a value that may be a payload, and so must not be shown. */
export function kindInWords(value: unknown): string {
  if (value === undefined || value === null) return String(value);
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}

/** Compares by code units and not by locale, so that all hosts agree on the order. */
export function compare(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

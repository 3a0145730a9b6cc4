// Reads JSON text, around a fault of V8 in Node 24 and 26. Its parser guesses the next key from objects that it has seen,
// and tests the guess against the key's raw text. So once any code in the process has parsed the key CORP\\ann, a text
// with the key CORP\anna in the same place gives the earlier key. Only keys that hold an escape can be misread. They are
// swapped for plain ones before the parse, and put back after it. Node 20 and 22 do not need this.
import { randomUUID } from 'node:crypto';

/** As `JSON.parse`. Use it for all JSON that is stored, or that a user has written. */
export function readJson(text: string): unknown {
  const keys = text.includes('\\') ? findEscapedKeys(text) : undefined;
  return keys?.length ? parseWithPlainKeys(text, keys) : JSON.parse(text);
}

/** Where a string stands in a text, with its quotes. */
interface Span {
  readonly start: number;
  readonly end: number;
}

const QUOTE_OR_BACKSLASH = /["\\]/g;
const COLON = /\s*:/y;

function findEscapedKeys(text: string): Span[] {
  const keys: Span[] = [];
  for (let escape = text.indexOf('\\'); escape >= 0;) {
    const end = endOfString(text, escape);
    COLON.lastIndex = end;
    if (COLON.test(text)) keys.push({ start: text.lastIndexOf('"', escape), end });
    escape = text.indexOf('\\', end);
  }
  return keys;
}

/** The position after the closing quote. One pattern for a whole string would overflow its stack on a long payload. */
function endOfString(text: string, escape: number): number {
  QUOTE_OR_BACKSLASH.lastIndex = escape;
  while (QUOTE_OR_BACKSLASH.test(text)) {
    if (text[QUOTE_OR_BACKSLASH.lastIndex - 1] === '"') return QUOTE_OR_BACKSLASH.lastIndex;
    QUOTE_OR_BACKSLASH.lastIndex++;
  }
  return text.length;
}

function parseWithPlainKeys(text: string, keys: readonly Span[]): unknown {
  const prefix = `#${randomUUID()}`;
  const realKeys = new Map<string, string>();
  let plainText = '';
  let copiedTo = 0;
  for (const { start, end } of keys) {
    const plainKey = prefix + realKeys.size;
    realKeys.set(plainKey, JSON.parse(text.slice(start, end)) as string);
    plainText += `${text.slice(copiedTo, start)}"${plainKey}"`;
    copiedTo = end;
  }
  return JSON.parse(plainText + text.slice(copiedTo), (_, value: unknown) => {
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [realKeys.get(key) ?? key, field]));
  });
}

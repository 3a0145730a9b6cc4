import { createHash } from 'node:crypto';

/** The first half of a text's SHA-256, in the form of an id. */
export function digestOf(text: string): string {
  const hex = createHash('sha256').update(text).digest('hex');
  return [hex.slice(0, 8), hex.slice(8, 12), hex.slice(12, 16), hex.slice(16, 20), hex.slice(20, 32)].join('-');
}

/** The id of a throttle group. Messages with no group share the id of the empty name, which no group can have. */
export function groupIdOf(group: string | null | undefined): string {
  return digestOf(group ?? '');
}

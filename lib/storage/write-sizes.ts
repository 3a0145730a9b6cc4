import { ValidationError } from '../contracts/errors';
import type { NewMessage } from './records';
import { contentLength } from './write-messages';
import type { Write } from './writes';

/** The bounds of one transaction in which a worker writes for many runs. They keep it far below any server's limit. */
export const WRITE_BATCH_LIMITS = { maxCount: 500, maxLength: 4 * 1024 * 1024 } as const;

/** The characters of text in these writes and messages. */
export function lengthOf(writes: readonly Write[] = [], messages: readonly NewMessage[] = []): number {
  let length = 0;
  for (const row of writes.flatMap(({ rows }) => rows)) {
    for (const value of Object.values(row)) if (typeof value === 'string') length += value.length;
  }
  for (const message of messages) length += contentLength(message);
  return length;
}

/** Whether a write was given up unsent, because it is over the server's limit or longer than a string can be. */
export function isTooLarge(error: unknown): boolean {
  return error instanceof ValidationError || (error as Error | undefined)?.name === 'RangeError';
}

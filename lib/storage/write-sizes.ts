import { ValidationError } from '../contracts/errors';
import { contentLength } from './batches';
import type { Write } from './dialect';
import type { NewMessage } from './records';

/** The characters that one batch of a worker's writes may hold. A single write that is longer goes by itself. */
const MAX_BATCH_LENGTH = 4 * 1024 * 1024;

/** The characters of text in these writes and messages. */
export function lengthOf(writes: readonly Write[] = [], messages: readonly NewMessage[] = []): number {
  let length = 0;
  for (const { rows } of writes) {
    for (const row of rows)
      for (const value of Object.values(row)) if (typeof value === 'string') length += value.length;
  }
  for (const message of messages) length += contentLength(message);
  return length;
}

/** Removes the next batch from the front of `waiting`. It has at least one item. */
export function takeBatch<T>(waiting: T[], maxCount: number, lengthOfItem: (item: T) => number): T[] {
  let count = 0;
  for (let length = 0; count < Math.min(maxCount, waiting.length); count++) {
    length += lengthOfItem(waiting[count]!);
    if (length > MAX_BATCH_LENGTH && count > 0) break;
  }
  return waiting.splice(0, count);
}

/** Whether a write was given up unsent, since it is over the server's limit or longer than a string can be. */
export function isTooLarge(error: unknown): boolean {
  return error instanceof ValidationError || (error as Error | undefined)?.name === 'RangeError';
}

import type { ClaimResult } from '../storage/records';
import { now } from '../support/timers';

/** The cursor is used only after so many messages have been claimed in a row, which shows that there is a backlog. */
const MIN_CLAIMED = 200;
const MAX_AGE_MS = 1000;

/**
 * Lets a busy consumer's claim resume where its last claim ended.
 *
 * An index keeps the entries of deleted rows until a vacuum, so a claim from the front walks over every message that has
 * finished since. The price of a cursor is that a message which commits behind it is passed over. So the cursor is used
 * only under load, and is dropped after a second.
 */
export class ClaimCursor {
  private position: string | undefined;
  private claimed = 0;
  private startedAt = 0;

  /** The cursor for the next claim, if it is to have one. */
  next(): string | undefined {
    if (now() - this.startedAt > MAX_AGE_MS) {
      this.startedAt = now();
      this.reset();
    }
    return this.claimed >= MIN_CLAIMED ? this.position : undefined;
  }

  advance({ cursor, messages }: ClaimResult): void {
    this.position = cursor;
    this.claimed += messages.length;
  }

  /** Makes the next claim start from the front. */
  reset(): void {
    this.position = undefined;
    this.claimed = 0;
  }
}

import type { ClaimRef } from '../storage/records';

/** How often one worker runs a message again for free. Past that, the handler is taken to be the cause of the failures. */
const MAX_REFUNDS = 5;
/** The most messages to keep a count for. The message that was refunded longest ago is forgotten first. */
const MAX_REMEMBERED = 20_000;

/** Bounds the attempts that are given back because the connection or the server, and not the handler, has failed them. */
export class AttemptRefunds {
  private readonly counts = new Map<string, number>();

  /** Counts such a failure, and returns whether its attempt is given back. */
  tryRefund({ id }: ClaimRef): boolean {
    const count = (this.counts.get(id) ?? 0) + 1;
    // A Map keeps the order of insertion, so this moves the message to the end.
    this.counts.delete(id);
    this.counts.set(id, count);
    if (this.counts.size > MAX_REMEMBERED) this.counts.delete(this.counts.keys().next().value!);
    return count <= MAX_REFUNDS;
  }

  /** Starts a message's count anew, once the message has ended or has made progress. */
  forget({ id }: ClaimRef): void {
    if (this.counts.size > 0) this.counts.delete(id);
  }
}

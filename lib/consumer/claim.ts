import type { RetryPolicy } from '../core/retry';
import type { ClaimedMessage, ClaimRef, Content } from '../storage/records';
import { Attempt, interruptionError, type Interruption } from './attempt';
import type { Permits } from './permits';
import type { Route } from './registry';

/** One claimed message, from the claim until it is both settled and out of its slot. */
export class Claim extends Attempt implements ClaimRef {
  readonly id: string;
  content: Content;
  phase: 'waiting' | 'running' | 'settling' = 'waiting';
  /** The latest that ended the wait for the handler, or else a cancel, which lets the handler wind down. */
  interruption: Interruption | undefined;
  /** Stays true if a timeout or a shutdown follows the cancel. */
  wasCancelled = false;
  /** Set by whoever is waiting on behalf of the claim just now. */
  onInterrupt: ((claim: Claim) => void) | undefined;
  /** The reserved right to open a handler's transaction. */
  transactionPermit: Permits | undefined;
  /** A place under the type's `maxConcurrency`. */
  typePermit: Permits | undefined;
  timer: NodeJS.Timeout | undefined;
  duration = 0;
  /** Its place among the held claims, or -1 once it is settled. */
  heldAt = -1;
  hasLeftSlot = false;

  constructor(
    readonly row: ClaimedMessage,
    readonly route: Route,
    readonly stream: string,
    readonly token: string,
    readonly retry: RetryPolicy,
    /** When it entered its phase, by `performance.now()`. */
    public since: number,
    /** The lease is sure to hold until then, by `performance.now()`. */
    public validUntil: number,
  ) {
    super();
    this.id = row.id;
    this.content = row;
    if (row.cancelRequested) this.interruption = 'cancel';
  }

  /** Whether the worker has stopped waiting for the handler. */
  get isAbandoned(): boolean {
    return this.interruption !== undefined && this.interruption !== 'cancel';
  }

  interrupt(cause: Interruption, timeout?: number): void {
    if (this.phase === 'settling' || this.isAbandoned || this.interruption === cause) return;
    this.interruption = cause;
    this.wasCancelled ||= cause === 'cancel';
    this.abort(interruptionError(cause, timeout));
    this.onInterrupt?.(this);
  }

  /** Waits for something that a claim needs before it starts. If interrupted first, `undo` gets it when it comes. */
  async waitFor<T>(pending: Promise<T>, undo: (value: T) => unknown = () => undefined): Promise<T | undefined> {
    const interrupted = new Promise<undefined>((resolve) => {
      if (this.interruption) resolve(undefined);
      this.onInterrupt = () => resolve(undefined);
    });
    const value = await Promise.race([interrupted, pending]);
    if (!this.interruption) return value;
    pending.then(undo).catch(() => undefined);
    return undefined;
  }
}

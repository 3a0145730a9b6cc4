import type { ErrorInfo } from '../contracts/error-info';

/** A snapshot of one consumer. */
export interface ConsumerStatus {
  readonly stream: string;
  readonly maxConcurrentHandlers: number;
  readonly running: number;
  readonly prefetched: number;
  /** Handlers and workflow steps that ignored their signal after a timeout or a lost claim, and still take up a slot. */
  readonly overdue: readonly { readonly id: string; readonly type: string }[];
  readonly paused: boolean;
  /** Present while it claims nothing, so that a message that has been in two crashes can run alone in the process. */
  readonly quarantined?: true;
  readonly lastClaimAt?: Date;
  /** Why the last claim failed, if it did. */
  readonly claimError?: ErrorInfo;
  /** By the database's clock, when a rate or a hold next lets waiting messages start. */
  readonly resumesAt?: Date;
}

import type { Route } from '../handlers/registry';
import type { ClaimedMessage, ClaimRef } from '../storage/records';
import type { Budget } from '../support/retry';
import type { Suspicion } from './quarantine';

/** A message that has been in so many crashes runs with nothing else in the process. */
export const CRASHES_BEFORE_ISOLATION = 2;

/** One claimed message. It is plain data, and never changes. What becomes of it is the state of its `Execution`. */
export interface Claim extends ClaimRef {
  readonly row: ClaimedMessage;
  readonly route: Route;
  readonly stream: string;
  readonly retry: Budget;
  /** Whether the message has been in {@link CRASHES_BEFORE_ISOLATION} crashes. */
  readonly isIsolated: boolean;
  /** Present if a gate has made the claim. */
  readonly permit?: Permit;
}

/** A gate's leave for a claimed message to start. It expires, since a start that came much later could break a rate. */
export interface Permit {
  /** By `now()`. A message that has not started by then is given back. */
  readonly expiresAt: number;
  /** Keeps moving `expiresAt` on until the permit is used, for a message that must wait for longer than is usual. */
  prolong(): void;
  /** Called once: as the handler starts, or when it is known that the handler will not. */
  use(hasStarted: boolean): void;
}

/** Whether the message's last attempt has vanished with a worker, so that this claim only has to record its failure. */
export function isExhausted({ row, retry }: Claim): boolean {
  return row.recovered && row.attempts > maxRunsOf(retry);
}

export function suspicionOf(claim: Claim): Suspicion {
  if (!claim.row.recovered || isExhausted(claim)) return 'none';
  if (claim.isIsolated) return 'isolated';
  return claim.row.attempts === maxRunsOf(claim.retry) ? 'lastAttempt' : 'suspect';
}

/** How often a message may run if its worker keeps dying. A job with no `retry` gets more such runs than attempts. */
function maxRunsOf({ maxAttempts, maxLostRuns = maxAttempts }: Budget): number {
  return maxLostRuns;
}

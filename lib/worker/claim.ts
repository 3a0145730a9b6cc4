import type { Route } from '../handlers/registry';
import type { ClaimedMessage, ClaimRef } from '../storage/records';
import type { Budget } from '../support/retry';
import type { Suspicion } from './quarantine';

/** A message that has been in so many crashes runs with nothing else in the process. */
export const CRASHES_BEFORE_ISOLATION = 2;

/** One claimed message. It is plain data: what becomes of it is the state of its `Execution`. */
export interface Claim extends ClaimRef {
  readonly row: ClaimedMessage;
  readonly route: Route;
  readonly stream: string;
  readonly retry: Budget;
  /** Whether it is a suspect that has been in {@link CRASHES_BEFORE_ISOLATION} crashes. */
  readonly isIsolated: boolean;
  readonly pass?: Pass;
}

/** What a gate has given a claim. */
export interface Pass {
  /** By `now()`. A claim that has not started by then is given back. */
  readonly expiresAt: number;
  /** Moves `expiresAt` on until the pass is used, for a claim that must wait for longer than is usual. */
  prolong(): void;
  /** Called once: as its handler starts, or when it is known that it will not. */
  use(hasStarted: boolean): void;
}

/** Whether its last attempt has already vanished with a worker, so that it is only to be closed. */
export function isExhausted({ row, retry }: Claim): boolean {
  return row.recovered && row.attempts > maxRunsOf(retry);
}

export function suspicionOf(claim: Claim): Suspicion {
  if (!claim.row.recovered || isExhausted(claim)) return 'none';
  if (claim.isIsolated) return 'isolated';
  return claim.row.attempts === maxRunsOf(claim.retry) ? 'lastAttempt' : 'suspect';
}

function maxRunsOf({ maxAttempts, maxLostRuns = maxAttempts }: Budget): number {
  return maxLostRuns;
}

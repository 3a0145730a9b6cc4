import type { ErrorInfo } from '../contracts/error-info';
import type { Change } from './change';
import { finish } from './finish';
import type { FinalState } from '../contracts/message';
import type { Unfinished } from './message';

/** How a worker wants a claim to end. */
export interface ClaimEnd {
  /** If a cancel was requested, every state but Succeeded becomes Cancelled. */
  readonly state: FinalState | 'New';
  /** Whether this attempt is given back. */
  readonly refund: boolean;
  /** For New: milliseconds until it is due, or null to keep its due time. */
  readonly delay: number | null;
  /** It is stored as this attempt's error, unless the attempt is refunded. If the state is Failed, it is the final error too. */
  readonly error: ErrorInfo | null;
  /** For Failed: whether the message goes on blocking its ordering key. */
  readonly blocksKey: boolean;
  /** For New: whether a throttled message is taken out of its group until it is due again. */
  readonly leavesGroup?: boolean;
}

/** The message goes back to its place in line, as if it had not been claimed. */
export const RELEASE: ClaimEnd = { state: 'New', refund: true, delay: null, error: null, blocksKey: false };

/** Ends the current claim of a message. */
export function settle(
  message: Unfinished,
  end: ClaimEnd,
  isCancelRequested: boolean,
): { state: ClaimEnd['state']; changes: Change[] } {
  const { id, owner } = message;
  const { refund, delay, error, blocksKey, leavesGroup } = end;
  const state = isCancelRequested && end.state !== 'Succeeded' ? 'Cancelled' : end.state;
  const attempts = message.attempts - Number(refund);
  // An attempt that has failed in the ordinary way shows that the message does not crash its worker.
  const recovered = message.recovered && refund;
  const changes: Change[] =
    state === 'New'
      ? [{ kind: 'wait', id, attempts, delay, recovered, ...(leavesGroup && { leavesGroup }) }]
      : finish(message, { state, attempts, error, blocksKey });
  if (error && !refund) changes.push({ kind: 'recordError', id, attempt: message.attempts, owner, error });
  return { state, changes };
}

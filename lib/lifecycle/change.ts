import type { ErrorInfo } from '../contracts/error-info';
import type { FinalState } from '../contracts/message';

/**
 * The things that can happen to a stored message, each with its fields. The rules in this folder are pure functions that
 * return such changes, and `applyChanges` alone writes them.
 */
export interface Changes {
  /** Any claim ends, and the message waits for `delay` milliseconds. With a null delay it keeps its due time. */
  wait: { id: string; attempts: number; recovered: boolean; delay: number | null; leavesGroup?: boolean };
  /** The message moves from `pending` to `outcome`. */
  finish: {
    id: string;
    stream: string;
    type: string;
    state: FinalState;
    attempts: number;
    error: ErrorInfo | null;
    blocksKey: string | null;
  };
  recordError: { id: string; attempt: number; owner: string | null; error: ErrorInfo };
  /** A finished message becomes Cancelled, and stops blocking any ordering key. */
  cancelFinished: { id: string };
  /** A finished message waits again, due now and with no attempts. */
  revive: { id: string; stream: string; type: string; priority: number; orderingKey: string | null; parked: boolean };
  /** A delayed message is due now. */
  makeDue: { id: string };
  /** From now on, the loss of the claim counts as an attempt. */
  charge: { id: string };
  /** The run has made progress that lasts, so neither its own crash nor earlier ones count against the message. */
  resetAttempts: { id: string };
  /** The claim expires, and its token no longer matches. */
  fence: { id: string };
  /** The message gives up its `key`, so that later enqueues with that key make a new message. */
  dropKey: { id: string };
  /** Asks the message's worker to cancel it. */
  requestCancel: { id: string };
  /** Deletes any such request. */
  forgetCancel: { id: string };
  /** The message is deleted, with its errors and attachments. */
  erase: { id: string; isFinished: boolean };
  /** Asks the next claim of the stream to give this ordering key a head, if it has none. */
  nudge: { stream: string; orderingKey: string };
}

export type Change = { [Kind in keyof Changes]: Readonly<{ kind: Kind } & Changes[Kind]> }[keyof Changes];

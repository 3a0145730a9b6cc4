import type { ErrorInfo } from '../core/error-info';
import type { MessageState } from '../core/message';

/** The parts of a message that can be large, as JSON text. A null payload stands for `undefined`. */
export interface Content {
  readonly payload: string | null;
  readonly metadata: string | null;
  /** What the library itself sends along: trace context, a continuation, the id of a schedule. */
  readonly extras: string | null;
}

/** The application's own ids. */
export interface Labels {
  readonly entityId: string | null;
  readonly userId: string | null;
  readonly tenantId: string | null;
  readonly correlationId: string | null;
}

/** A message to write. All of it has been validated. */
export interface NewMessage extends Content, Labels {
  readonly id: string;
  readonly type: string;
  readonly stream: string;
  readonly priority: number;
  /** The definition's retry options as JSON, or null to leave them to the worker. */
  readonly retry: string | null;
  /** Milliseconds from the database's now. Used when `availableAt` is null. */
  readonly delay: number;
  /** ISO text in UTC. */
  readonly availableAt: string | null;
  readonly key: string | null;
  /** Whether a waiting message of the same type and key gets this payload and due time. */
  readonly replace: boolean;
  readonly orderingKey: string | null;
}

/** Names one claim of one message. The token is new for each claim. */
export interface ClaimRef {
  readonly id: string;
  readonly token: string;
}

export interface ClaimRequest {
  readonly stream: string;
  /** The types to claim, and the most to take of each. */
  readonly types: readonly { readonly name: string; readonly limit: number }[];
  /** The most to take in all. */
  readonly limit: number;
  /** How many of the first rows start at once, and so are charged for a crash. Recovered rows never are. */
  readonly charged: number;
  readonly token: string;
  /** Content longer than this many characters is left out, to be read when the message starts. */
  readonly inlineLength: number;
  /** From the last result: rows that sort before it may be passed over. */
  readonly cursor?: string;
}

/** A claimed message. Instants are milliseconds since the epoch. */
export interface ClaimedMessage extends Content, Labels {
  readonly id: string;
  readonly type: string;
  /** The number of this attempt. */
  readonly attempts: number;
  /** Whether an earlier claim vanished with its worker, and no attempt has failed in the ordinary way since. */
  readonly recovered: boolean;
  readonly cancelRequested: boolean;
  readonly ordered: boolean;
  /** Whether the content was left out for its length. */
  readonly deferred: boolean;
  readonly retry: string | null;
  /** Null if the body row is missing. */
  readonly createdAt: number | null;
  readonly scheduledAt: number | null;
}

export interface ClaimResult {
  /** By priority, then due time, then enqueue order. */
  readonly messages: ClaimedMessage[];
  readonly cursor?: string;
  readonly paused: boolean;
  /** Whether another claim may find more at once, although this one came back short. */
  readonly more: boolean;
  /** Overdue messages that were passed over because callers that share their `key` keep them locked. */
  readonly contended: readonly string[];
}

/** The way out of InProgress for one claim. */
export interface Settlement extends ClaimRef {
  /** If a cancel was requested, every state but Succeeded becomes Cancelled, with no follow-up. */
  readonly state: Exclude<MessageState, 'InProgress'>;
  /** Whether this attempt is given back. */
  readonly refund: boolean;
  /** For New: milliseconds until it is due, or null to keep its due time. */
  readonly delay: number | null;
  /** Kept as this attempt's error unless it is refunded, and with the outcome if the state is Failed. */
  readonly error: ErrorInfo | null;
  /** For Failed: whether its ordering key stays held up. */
  readonly blocksKey: boolean;
  /** Written in the same transaction, if the message reaches the state asked for. */
  readonly followUp: NewMessage | null;
}

/** The state that was reached, or `'lost'` if the token no longer matches and nothing was changed. */
export type SettleResult = Settlement['state'] | 'lost';

/** Whether it only acknowledges, which stores do in bulk. */
export function isPlainSuccess(settlement: Settlement): boolean {
  return settlement.state === 'Succeeded' && settlement.followUp === null;
}

/** The numbers in the lists are positions in the claims that were given. */
export interface HeartbeatResult {
  readonly lost: readonly number[];
  /** Still ours, but locked just now and so not renewed. */
  readonly skipped: readonly number[];
  readonly cancelRequested: readonly number[];
  /** Whether another process with our instance id has been alive since we started. */
  readonly hasTwin: boolean;
  /** Whether any cancel request exists, for any worker. */
  readonly hasCancelRequests: boolean;
}

import type { ClaimEnd } from '../lifecycle/settle';
import type { Write } from './dialect';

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
  /** For `window` milliseconds, a later message of this type and key is answered with this one's id. */
  readonly idempotency?: { readonly key: string; readonly window: number };
  /** Files a throttled message under its group at once. A worker files those that have none, when they are due. */
  readonly groupId?: string;
}

/** What a publish did. */
export interface Published {
  /** For an event whose idempotency key was taken, that of the first. */
  readonly ids: string[];
  /** The streams that got a delivery. */
  readonly streams: readonly string[];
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
  readonly choice?: Choice;
  /**
   * Hears whether rows may have been claimed, should the call now fail. Finding those reads the whole backlog. A claim
   * is in doubt from the moment that a dialect gets it, unless the dialect says that it was not sent or was refused.
   */
  readonly onDoubt?: (isInDoubt: boolean) => void;
}

/** The very rows to claim, as far as they are still due and unlocked. Nothing is done unless the guard changes its row. */
export interface Choice {
  readonly ids: readonly string[];
  /** An update of one row. */
  readonly guard: Write;
  /** Rows to insert with the claim. */
  readonly inserts: readonly Write[];
}

/** Asks for the next groups that have filed rows, in the order of their ids and round again from the lowest. */
export interface GroupWalk {
  readonly stream: string;
  readonly types: readonly string[];
  readonly after: string;
  /** The most groups to visit. None is visited twice. */
  readonly groups: number;
  /** The most rows to read of each type in a group. */
  readonly each: number;
}

/** One group of a walk. */
export interface GroupHeads {
  readonly groupId: string;
  /** Its first rows that are due and that no live worker holds, by priority and then due time. */
  readonly heads: readonly { readonly id: string; readonly type: string }[];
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
  /** Whether the guard of a choice found its row changed, so that nothing was done. */
  readonly wasOutrun?: boolean;
}

/** The way out of InProgress for one claim. */
export interface Settlement extends ClaimRef, ClaimEnd {
  /** Written in the same transaction, if the message reaches the state asked for. */
  readonly followUp: NewMessage | null;
  /** The rows of features, on the same terms. */
  readonly writes?: readonly Write[];
}

/** The state that was reached, or `'lost'` if the token no longer matches and nothing was changed. */
export type SettleResult = Settlement['state'] | 'lost';

/** Whether it only acknowledges, which stores do in bulk. */
export function isPlainSuccess(settlement: Settlement): boolean {
  return settlement.state === 'Succeeded' && settlement.followUp === null && settlement.writes === undefined;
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

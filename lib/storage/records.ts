// The shapes in which messages and claims pass between the store and the dialects.
import type { ClaimEnd } from '../lifecycle/settle';
import type { Write } from './writes';

/** How long a contended message must have been due before a worker takes its `key` away. */
export const CONTENDED_AFTER_MS = 1000;
/** The most contended messages that one claim reports. */
export const MAX_CONTENDED = 20;

/** The parts of a message that can be large, as JSON text. A null payload stands for `undefined`. */
export interface Content {
  readonly payload: string | null;
  readonly metadata: string | null;
  /** What the library itself sends along: trace context, a continuation, the id of a schedule. */
  readonly extras: string | null;
}

/** The application's own ids, by which it finds its messages. */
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
  /** Milliseconds from the database's current time. It is used when `availableAt` is null. */
  readonly delay: number;
  /** ISO text in UTC. */
  readonly availableAt: string | null;
  readonly key: string | null;
  /** Whether a message that already waits under this key gets this content and due time. */
  readonly replace: boolean;
  readonly orderingKey: string | null;
  /** For `window` milliseconds, a later message of this type, tenant and key is answered with this message's id. */
  readonly idempotency?: { readonly key: string; readonly window: number };
  /** The throttle group under which to index the message. If it is absent, a worker sets it once the message is due. */
  readonly groupId?: string;
}

/** What a publish did. */
export interface Published {
  /** An id for each event. If its idempotency key was taken, that is the id of the earlier event. */
  readonly ids: string[];
  /** The streams that got a delivery. */
  readonly streams: readonly string[];
}

/** Names one claim of one message. The token is new for each claim, so a write under an older token matches no row. */
export interface ClaimRef {
  readonly id: string;
  readonly token: string;
}

export interface ClaimRequest {
  readonly stream: string;
  /** The types to claim, and the most to take of each. */
  readonly types: readonly { readonly name: string; readonly limit: number }[];
  /** The most messages to take in all. */
  readonly limit: number;
  /**
   * How many of the first messages will start at once. Those are marked `charged`, so that a crash counts as an attempt of
   * theirs. A recovered message is never charged by the claim, since it may have to wait for the quarantine.
   */
  readonly charged: number;
  readonly token: string;
  /** Content longer than this many characters is left out, and is read when the message starts. */
  readonly inlineLength: number;
  /** The cursor of the last result. The claim may pass over rows that sort before it. */
  readonly cursor?: string;
  readonly choice?: Choice;
  /**
   * Is told whether rows may have been claimed, should the call now fail. The worker must then search the whole backlog
   * for them, which is worth sparing it. A claim is in doubt from the moment that a dialect gets it, unless the dialect
   * says that it was not sent or was refused.
   */
  readonly onDoubt?: (isInDoubt: boolean) => void;
}

/**
 * The very rows to claim, as far as they are still due and unlocked. A throttle chooses them from a state that it has
 * read, so the claim must do nothing if that state has changed since.
 */
export interface Choice {
  readonly ids: readonly string[];
  /** A conditional update of one row. The claim goes ahead only if that update changes the row. */
  readonly guard: Write;
  /** Rows to insert with the claim. */
  readonly inserts: readonly Write[];
}

/** Asks for the next throttle groups that have rows, in the order of their ids, going round to the lowest after the last. */
export interface GroupWalk {
  readonly stream: string;
  readonly types: readonly string[];
  /** The id of the group after which to begin. */
  readonly after: string;
  /** The most groups to visit. No group is visited twice. */
  readonly groups: number;
  /** The most rows to read of each type in a group. */
  readonly each: number;
}

/** One group of a walk. */
export interface GroupHeads {
  readonly groupId: string;
  /** The group's first rows that are due and that no live worker holds, by priority and then due time. */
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
  /** Whether the message has an ordering key. */
  readonly ordered: boolean;
  /** Whether the content was left out because of its length. */
  readonly deferred: boolean;
  readonly retry: string | null;
  /** Null if the body row is missing. */
  readonly createdAt: number | null;
  readonly scheduledAt: number | null;
}

export interface ClaimResult {
  /** By priority, then due time, then the order of the enqueues. */
  readonly messages: ClaimedMessage[];
  /** Where the claim ended, in a form that only its dialect reads. */
  readonly cursor?: string;
  readonly paused: boolean;
  /** Whether another claim may find more at once, although this claim took fewer than its limit. */
  readonly more: boolean;
  /** The ids of contended messages: due for a while, but always locked by one of the callers that share their `key`. */
  readonly contended: readonly string[];
  /** Whether the guard of a choice found its row changed, so that nothing was done. */
  readonly wasOutrun?: boolean;
}

/** The write that ends one claim. */
export interface Settlement extends ClaimRef, ClaimEnd {
  /** A message to write in the same transaction, if this message reaches the state that was asked for. */
  readonly followUp: NewMessage | null;
  /** Rows of features to write on the same condition. */
  readonly writes?: readonly Write[];
}

/** The state that was reached, or `'lost'` if the token no longer matches and nothing was changed. */
export type SettleResult = Settlement['state'] | 'lost';

/** Whether a settlement is a bare acknowledgement, which each dialect can write in bulk with one native statement. */
export function isPlainSuccess(settlement: Settlement): boolean {
  return settlement.state === 'Succeeded' && settlement.followUp === null && settlement.writes === undefined;
}

/** The numbers in the lists are indexes into the claims that were given. */
export interface HeartbeatResult {
  readonly lost: readonly number[];
  /** The claims that still hold, but were locked just now and so were not renewed. */
  readonly skipped: readonly number[];
  readonly cancelRequested: readonly number[];
  /** Whether another process with this worker's instance id has been alive since this worker started. */
  readonly hasTwin: boolean;
  /** Whether any cancel request exists, for any worker. */
  readonly hasCancelRequests: boolean;
}

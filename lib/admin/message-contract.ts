import type { ErrorInfo } from '../core/error-info';
import type { Identifier } from '../core/fields';
import type { Message, MessageState, Metadata } from '../core/message';

/** Which messages are meant. All that is given must hold; a field that is undefined is ignored. */
export interface MessageFilter {
  /** One state or several, in any letter case. */
  state?: MessageState | readonly MessageState[];
  stream?: string;
  type?: string;
  entityId?: Identifier;
  userId?: Identifier;
  tenantId?: Identifier;
  correlationId?: Identifier;
  orderingKey?: string;
  /** The id of the instance that holds it. */
  owner?: string;
  /** The exact name of the error with which it ended Failed. */
  errorName?: string;
  /** The exact message of the error with which it ended Failed. */
  errorMessage?: string;
  /** Whether it is waiting for a due time in the future. */
  delayed?: boolean;
  /** Whether it is Failed and holds up its ordering key. */
  blocking?: boolean;
  /** Times are a Date or ISO text with a zone. An `After` includes its instant, and a `Before` does not. */
  createdAfter?: Date | string;
  createdBefore?: Date | string;
  finishedAfter?: Date | string;
  finishedBefore?: Date | string;
}

/** A filter, and which page of its messages to read. */
export interface ListOptions extends MessageFilter {
  /** From 1 to 1,000. Default: 50. */
  limit?: number;
  /** The `nextCursor` of the page before. */
  cursor?: string;
  /** By time of creation. Default: `'newest'` first. */
  order?: 'newest' | 'oldest';
  /** Also read each payload and its metadata. */
  includePayload?: boolean;
}

/** One message with its state. */
export interface MessageSummary extends Omit<Message, 'payload' | 'metadata'> {
  readonly state: MessageState;
  readonly attempts: number;
  readonly priority: number;
  readonly key?: string;
  readonly orderingKey?: string;
  /** The instance that holds it while it is InProgress. */
  readonly owner?: string;
  /** Whether it waits for its turn in its ordering key. */
  readonly parked: boolean;
  /** Whether it is Failed and holds up its ordering key. */
  readonly blocking: boolean;
  readonly availableAt: Date;
  readonly finishedAt?: Date;
  /** The error that it ended with, or else the last one, unless it has succeeded since. Only `get` gives the stack. */
  readonly error?: ErrorInfo;
  /** As it was stored, before its schema. In a list, only with `includePayload`. */
  readonly payload?: unknown;
  readonly metadata?: Metadata;
  /** Set if the stored payload is not JSON. `payload` is then the stored text. */
  readonly payloadUnreadable?: true;
}

/** One page of a list. */
export interface MessagePage {
  readonly messages: MessageSummary[];
  /** Undefined on the last page. */
  readonly nextCursor?: string;
}

/** The error of one failed attempt. */
export interface AttemptError extends ErrorInfo {
  readonly attempt: number;
  readonly failedAt: Date;
  readonly instanceId?: string;
}

/** One message with its payload and the errors of its attempts. */
export interface MessageDetails extends MessageSummary {
  readonly payload: unknown;
  readonly metadata: Metadata;
  /** Oldest first, including those from before an operator's retry. */
  readonly errors: readonly AttemptError[];
}

/** What an action applies to: an id, ids, or a filter. A filter with no condition needs `all: true`. */
export type ActionTarget = string | readonly string[] | (MessageFilter & { all?: boolean });

/** How an action runs. */
export interface ActionOptions {
  /** Messages in each transaction, from 1 to 1,000. Default: 1,000. */
  batchSize?: number;
  /** Called after each batch. `total` is how many matched at the start. */
  onProgress?: (progress: ActionResult & { readonly total: number }) => void;
  /** Stops before the next batch, and rejects. Finished batches stay. */
  signal?: AbortSignal;
  /** Change nothing, and count in `matched` the messages that the action applies to. */
  dryRun?: boolean;
}

/** What an action did. */
export interface ActionResult {
  /** How many messages it tried: the sum of the other three. */
  readonly matched: number;
  readonly changed: number;
  /** For `cancel`: running messages that were asked to stop. */
  readonly requested: number;
  /** Unknown, in a state that the action does not apply to, or locked just then. */
  readonly skipped: number;
}

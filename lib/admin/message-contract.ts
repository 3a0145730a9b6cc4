import type { ErrorInfo } from '../contracts/error-info';
import type { Identifier } from '../contracts/identifier';
import type { Message, MessageState, Metadata } from '../contracts/message';
import type { JobDetails, SkipCode, StepInfo } from '../contracts/workflows';

/** Selects messages. A message must meet every condition that is given, and a field that is undefined is ignored. */
export interface MessageFilter {
  /** At most 1,000 ids. */
  ids?: readonly string[];
  /** The last 1 to 12 digits of the id, as the dashboard shows it. */
  idEndsWith?: string;
  /** One state or several, in any letter case. */
  state?: MessageState | readonly MessageState[];
  stream?: string;
  type?: string;
  entityId?: Identifier;
  userId?: Identifier;
  tenantId?: Identifier;
  correlationId?: Identifier;
  orderingKey?: string;
  /** The id of the instance that holds the message. */
  owner?: string;
  /** The exact name of the error with which the message ended Failed. */
  errorName?: string;
  /** The exact text of the error with which the message ended Failed. */
  errorMessage?: string;
  /** A part of that error's text, in the same letter case. */
  errorContains?: string;
  /** The `errorHash` of a group of failures. */
  errorHash?: string;
  /** Whether it waits for its turn in its ordering key. */
  parked?: boolean;
  /** Whether it is waiting for a due time in the future. */
  delayed?: boolean;
  /** Whether it is Failed and holds up its ordering key. */
  blocking?: boolean;
  /** Only workflows that have recorded a step. */
  workflow?: true;
  /** Only the children of the workflow with this id. */
  parentId?: string;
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

/** A step of a workflow that waits. */
export type Wait = Pick<StepInfo, 'name' | 'kind' | 'signal' | 'until'>;

/** One message with its state. */
export interface MessageSummary extends Omit<Message, 'payload' | 'metadata'> {
  /** For a subscription's message, the id of its event. In a list, only with `includePayload`. */
  readonly eventId?: string;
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
  /** Whether it is waiting for a due time in the future, by the database's clock. */
  readonly delayed: boolean;
  /**
   * The steps at which a workflow waits. Such a workflow is `delayed` until the earliest `until` of these steps, or by
   * a century if none has one.
   */
  readonly waitingFor?: readonly Wait[];
  /** Whether it is unfinished, and has been asked to stop. */
  readonly cancelRequested: boolean;
  /**
   * When the message is due. For a finished message this is its first due time, or its finish if it was run ahead of
   * that.
   */
  readonly availableAt: Date;
  readonly finishedAt?: Date;
  /**
   * The error that the message ended with, or else its last error, unless it has succeeded since. Only `get` gives more
   * than the error's name and message.
   */
  readonly error?: ErrorInfo;
  /** The payload as it was stored, not parsed by its schema. In a list, only with `includePayload`. */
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
  /** The number of the attempt, which starts again from 1 after an operator's retry. */
  readonly attempt: number;
  /** How many operator's retries have followed this attempt, as far as the errors show. Absent if none has. */
  readonly retriesSince?: number;
  readonly failedAt: Date;
  readonly instanceId?: string;
}

/** One message with its payload and the errors of its attempts. */
export interface MessageDetails extends Omit<MessageSummary, 'waitingFor'>, JobDetails {
  /** The message's throttle group, if it was given one. Otherwise its tenant is its group. */
  readonly group?: string;
  readonly payload: unknown;
  readonly metadata: Metadata;
  /** Oldest first, including those from before an operator's retry. */
  readonly errors: readonly AttemptError[];
}

/** What an action applies to: an id, ids, or a filter. A filter with no condition needs `all: true`. */
export type ActionTarget = string | readonly string[] | (MessageFilter & { all?: boolean });

/** The actions on messages. */
export type ActionName = 'retry' | 'cancel' | 'runNow' | 'delete';

/** What an action would do now. */
export interface ActionPlan {
  /** How many messages the action applies to. */
  readonly count: number;
  /** How many more messages the action would leave alone only because a worker holds them, running or prefetched. */
  readonly held: number;
  /**
   * Give this to the action, so that it leaves out messages that have come since the count. The target is plain data.
   * If you divide its `ids` among several calls, keep their order. In any other order, removing a message could let a
   * later message of its ordering key run.
   */
  readonly target: MessageFilter;
}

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
  /** For a filter with no `ids`: resolve after so many batches, with a `nextCursor`. Such a call does not count `held`. */
  maxBatches?: number;
  /** The `nextCursor` of the call before, which had the same action and filter. */
  cursor?: string;
}

/** Why a retry has skipped some messages that were Failed or Cancelled. */
export interface SkipReason {
  readonly code: SkipCode;
  /** The reason and what to do, in sentences for an operator. */
  readonly text: string;
  readonly count: number;
  /** The ids of the first 20 of these messages. */
  readonly ids: readonly string[];
}

/** What an action did. */
export interface ActionResult {
  /** How many messages the action tried: the sum of `changed`, `requested` and `skipped`. */
  readonly matched: number;
  readonly changed: number;
  /** For `cancel`: running messages that were asked to stop. */
  readonly requested: number;
  /**
   * Messages that were unknown, in a state that the action does not apply to, locked just then, or left alone for one
   * of `reasons`.
   */
  readonly skipped: number;
  /** Those of `skipped` that a filter left alone because a worker holds them, running or prefetched. Absent if none. */
  readonly held?: number;
  /** For `retry`: why workflows and their children are among `skipped`. Absent if none is. */
  readonly reasons?: readonly SkipReason[];
  /** Set if the action has stopped at `maxBatches`, and more messages may follow. */
  readonly nextCursor?: string;
}

import type { MessageDefinition } from './definition';
import type { Duration } from './duration';
import type { Identifier } from './fields';
import type { CancelResult, Metadata } from './message';

/** What travels beside a payload. */
export interface EnvelopeOptions {
  /** The business record that the message is about; operators search by it. */
  entityId?: Identifier | null;
  userId?: Identifier | null;
  /** Default: the tenant of the current run or `withTenant` scope. */
  tenantId?: Identifier | null;
  /** Default: the correlation id of the current run. */
  correlationId?: Identifier | null;
  metadata?: Metadata;
}

/** How one message is enqueued. */
export interface EnqueueOptions extends EnvelopeOptions {
  /** Default: the definition's stream. */
  stream?: string;
  /** Wait this long, by the database's clock. */
  delay?: Duration;
  /** Wait until this instant. */
  availableAt?: Date | string;
  /** Among messages that are due, higher runs first. Default: the definition's priority. */
  priority?: number;
  /** At most one message of this type and key waits for its first run. */
  key?: string;
  /** With a `key` that already waits: keep that message as it is (default), or swap its payload and due time. */
  onConflict?: 'ignore' | 'replace';
  /** Messages of one stream that share this key run one at a time, in order. */
  orderingKey?: string;
}

/** One message of an `enqueueMany`. */
export interface EnqueueItem<Input> extends EnqueueOptions {
  payload: Input;
}

/** Writes messages in the transaction that it was made for. */
export interface IMessageQueue {
  /** Writes one message and resolves with its id. */
  enqueue<Input>(
    type: MessageDefinition<unknown, Input>,
    payload: NoInfer<Input>,
    options?: EnqueueOptions,
  ): Promise<string>;
  /** Writes all of the messages or none, and resolves with their ids in the same order. */
  enqueueMany<Input>(
    type: MessageDefinition<unknown, Input>,
    items: readonly EnqueueItem<NoInfer<Input>>[],
  ): Promise<string[]>;
  /** Cancels a waiting message, or asks a running one to stop. */
  cancel(id: string): Promise<CancelResult>;
}

/** Runs handlers here and now. Nothing is stored, so nothing is retried, and it joins no transaction of the caller's. */
export interface IMessageDispatcher {
  /** Resolves when the type's handlers have run, and rejects with a handler's error. */
  send<Input>(
    type: MessageDefinition<unknown, Input>,
    payload: NoInfer<Input>,
    options?: EnvelopeOptions,
  ): Promise<void>;
}

import type { EventDefinition, MessageDefinition } from './definition';
import type { Duration } from './duration';
import type { Identifier } from './identifier';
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
  /** At most one message of this type, tenant and key waits for its first run. */
  key?: string;
  /** With a `key` that already waits: keep that message as it is (default), or give it this content, ids and due time. */
  onConflict?: 'ignore' | 'replace';
  /** Messages of one stream that share this key run one at a time, in order. */
  orderingKey?: string;
  /** The group in which a throttled message takes its turn. Default: its tenant, else one that all such share. */
  group?: Identifier;
  /** Within the window, a repeat of this type, tenant and key writes nothing and gives the first id, whatever became of it. */
  idempotencyKey?: string;
  /** Counted from the first enqueue. Default: 7 days. */
  idempotencyWindow?: Duration;
}

/** How one event is published. `orderingKey` orders each subscriber's messages, apart from those of the others. */
export type PublishOptions = Omit<EnqueueOptions, 'key' | 'onConflict'>;

/** One event of a `publishMany`. */
export interface PublishItem<Input> extends PublishOptions {
  payload: Input;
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

/** Publishes events in the transaction that it was made for. */
export interface IEventPublisher {
  /** Writes an event, and a message for each of its subscriptions. Resolves with the event's id. */
  publish<Input>(
    event: EventDefinition<unknown, Input>,
    payload: NoInfer<Input>,
    options?: PublishOptions,
  ): Promise<string>;
  /** Publishes all of the events or none, and resolves with their ids in the same order. */
  publishMany<Input>(
    event: EventDefinition<unknown, Input>,
    items: readonly PublishItem<NoInfer<Input>>[],
  ): Promise<string[]>;
}

/** Which messages and jobs to cancel. All that is given must hold. It needs a field, and refuses an undefined one. */
export interface CancelFilter {
  /** A definition, or its name. */
  type?: string | { readonly kind: 'message' | 'job' | 'failure' | 'event'; readonly name: string };
  stream?: string;
  entityId?: Identifier;
  userId?: Identifier;
  /** Default inside a tenant's scope: that tenant, and messages that have none. Default elsewhere: all tenants. */
  tenantId?: Identifier;
  correlationId?: Identifier;
  key?: string;
  orderingKey?: string;
}

/** What `cancelAll` has done. */
export interface CancelAllResult {
  /** Those that were waiting. */
  readonly cancelled: number;
  /** Those that are running, and have been asked to stop. */
  readonly requested: number;
}

/** What `messaging.queue()` and a handler's context give. */
export interface MessageQueue extends IMessageQueue, IEventPublisher {
  /** Cancels every unfinished message and job that matches, as `cancel` does one. */
  cancelAll(filter: CancelFilter): Promise<CancelAllResult>;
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

import type { EventDefinition, MessageDefinition } from './definition';
import type { Duration } from './duration';
import type { Identifier } from './identifier';
import type { CancelResult, Metadata } from './message';

/** The application's own ids and metadata, which are stored beside a payload. Ids are read back as text. */
export interface EnvelopeOptions {
  /** The business record that the message is about, such as an order's id. Operators can search and cancel by it. */
  entityId?: Identifier | null;
  /** The person whom the message concerns. `admin.erase` can find a person's messages by it. */
  userId?: Identifier | null;
  /** Default: the tenant of the message being handled, or of the enclosing `withTenant`. */
  tenantId?: Identifier | null;
  /** Ties together the messages of one request or process. Default: that of the message being handled. */
  correlationId?: Identifier | null;
  /** A small JSON object, which the handler gets as `message.metadata`. */
  metadata?: Metadata;
}

/** How one message is enqueued. */
export interface EnqueueOptions extends EnvelopeOptions {
  /** The stream that the message goes to. Default: the definition's stream. */
  stream?: string;
  /**
   * How long the message waits before it is due, by the database's clock.
   *
   * @example
   * ```ts
   * await queue.enqueue(OrderPlaced, { orderId }, { delay: '15m' });
   * ```
   */
  delay?: Duration;
  /**
   * When the message is due: a Date, or ISO text with a time zone. Give this or `delay`.
   *
   * @example
   * ```ts
   * await queue.enqueue(OrderPlaced, { orderId }, { availableAt: '2030-01-31T09:00:00Z' });
   * ```
   */
  availableAt?: Date | string;
  /** Among the messages that are due, a higher priority runs first. Default: the definition's priority. */
  priority?: number;
  /**
   * Merges duplicates. While a message of the same type, tenant and key waits for its first run, another enqueue adds
   * no message, and resolves with the waiting message's id. The key is free again once a worker has claimed that
   * message, so use `idempotencyKey` to refuse later repeats too.
   *
   * @example
   * ```ts
   * await queue.enqueue(OrderPlaced, { orderId }, { key: `order:${orderId}` });
   * ```
   */
  key?: string;
  /**
   * What happens to a message that already waits with this `key`. `'ignore'`, the default, leaves it as it is.
   * `'replace'` gives it the payload, ids, metadata and due time of this enqueue, though it keeps its own `id`.
   *
   * @example
   * ```ts
   * // Debounce: runs once 5 seconds have passed with no other enqueue.
   * await queue.enqueue(OrderPlaced, { orderId }, { key: `order:${orderId}`, onConflict: 'replace', delay: '5s' });
   * ```
   */
  onConflict?: 'ignore' | 'replace';
  /**
   * The messages of one stream that share this key run one at a time, in the order of their enqueues. A message cannot
   * have both this and `key`.
   *
   * @example
   * ```ts
   * await queue.enqueue(OrderPlaced, { orderId }, { orderingKey: `order:${orderId}` });
   * ```
   */
  orderingKey?: string;
  /**
   * The message's group within its throttle. Groups take turns, and each has the throttle's `perGroup` limits to
   * itself. Default: the tenant. Messages with no group and no tenant share one group.
   */
  group?: Identifier;
  /**
   * Makes the enqueue safe to repeat. Within `idempotencyWindow`, another enqueue with the same type, tenant and key
   * writes nothing and resolves with the first message's id, even if that message has finished.
   *
   * @example
   * ```ts
   * await queue.enqueue(OrderPlaced, { orderId }, { idempotencyKey: `checkout:${orderId}` });
   * ```
   */
  idempotencyKey?: string;
  /** How long an `idempotencyKey` is remembered, counted from the first enqueue. Default: 7 days. */
  idempotencyWindow?: Duration;
}

/**
 * How one event is published. An `orderingKey` orders the messages of each subscriber separately, so no subscriber
 * waits for another.
 */
export type PublishOptions = Omit<EnqueueOptions, 'key' | 'onConflict'>;

/** One event of a `publishMany`. */
export interface PublishItem<Input> extends PublishOptions {
  payload: Input;
}

/** One message of an `enqueueMany`. */
export interface EnqueueItem<Input> extends EnqueueOptions {
  payload: Input;
}

/** Writes messages, in the transaction that was given to `messaging.queue()`. */
export interface IMessageQueue {
  /**
   * Writes one message, and resolves with its id. Workers see the message only if the transaction commits.
   *
   * @example
   * ```ts
   * await dataSource.transaction(async (tx) => {
   *   const order = await tx.save(Order, { confirmed: false });
   *   await messaging.queue(tx).enqueue(OrderPlaced, { orderId: order.id }, { entityId: order.id });
   * });
   * ```
   */
  enqueue<Input>(
    type: MessageDefinition<unknown, Input>,
    payload: NoInfer<Input>,
    options?: EnqueueOptions,
  ): Promise<string>;
  /**
   * Writes all of the messages or none, and resolves with their ids in the order of `items`.
   *
   * @example
   * ```ts
   * await queue.enqueueMany(OrderPlaced, [{ payload: { orderId: 1 } }, { payload: { orderId: 2 }, delay: '1m' }]);
   * ```
   */
  enqueueMany<Input>(
    type: MessageDefinition<unknown, Input>,
    items: readonly EnqueueItem<NoInfer<Input>>[],
  ): Promise<string[]>;
  /**
   * Cancels a waiting message, or asks a running message to stop by aborting its handler's `context.signal`. The cancel
   * takes effect when the transaction commits.
   *
   * @example
   * ```ts
   * const id = await queue.enqueue(OrderPlaced, { orderId }, { delay: '1h' });
   * const result = await queue.cancel(id); // 'cancelled'
   * ```
   */
  cancel(id: string): Promise<CancelResult>;
}

/** Publishes events, in the transaction that was given to `messaging.queue()`. */
export interface IEventPublisher {
  /**
   * Writes an event, and a message for each of its subscriptions. Resolves with the event's id.
   *
   * @example
   * ```ts
   * await messaging.queue(tx).publish(OrderShipped, { orderId });
   * ```
   */
  publish<Input>(
    event: EventDefinition<unknown, Input>,
    payload: NoInfer<Input>,
    options?: PublishOptions,
  ): Promise<string>;
  /**
   * Publishes all of the events or none, and resolves with their ids in the order of `items`.
   *
   * @example
   * ```ts
   * await queue.publishMany(OrderShipped, [{ payload: { orderId: 1 } }, { payload: { orderId: 2 } }]);
   * ```
   */
  publishMany<Input>(
    event: EventDefinition<unknown, Input>,
    items: readonly PublishItem<NoInfer<Input>>[],
  ): Promise<string[]>;
}

/**
 * Which messages and jobs to cancel. A message must match every field that is given. An empty filter is refused, and so
 * is a field that is `undefined`.
 */
export interface CancelFilter {
  /** A definition, or its name. */
  type?: string | { readonly kind: 'message' | 'job' | 'failure' | 'event'; readonly name: string };
  stream?: string;
  entityId?: Identifier;
  userId?: Identifier;
  /**
   * Matches only this tenant's messages. If it is left out inside a tenant's scope, the filter reaches that tenant's
   * messages and those with no tenant. If it is left out elsewhere, the filter reaches all tenants.
   */
  tenantId?: Identifier;
  correlationId?: Identifier;
  key?: string;
  orderingKey?: string;
}

/** What `cancelAll` has done. */
export interface CancelAllResult {
  /** How many messages were waiting, and are now Cancelled. */
  readonly cancelled: number;
  /** How many messages are running, and have been asked to stop. */
  readonly requested: number;
}

/** Enqueues, publishes and cancels. Get one from `messaging.queue()`, or from a handler's context. */
export interface MessageQueue extends IMessageQueue, IEventPublisher {
  /**
   * Does what `cancel` does, to every unfinished message and job that matches the filter.
   *
   * @example
   * ```ts
   * const { cancelled, requested } = await queue.cancelAll({ type: SendInvoice, entityId: orderId });
   * ```
   */
  cancelAll(filter: CancelFilter): Promise<CancelAllResult>;
}

/**
 * Runs handlers at once, in this process. No message is stored, so nothing is retried. The handlers do not join the
 * caller's transaction.
 */
export interface IMessageDispatcher {
  /**
   * Resolves when the type's handlers have run, and rejects with a handler's error.
   *
   * @example
   * ```ts
   * await messaging.dispatcher.send(OrderPlaced, { orderId });
   * ```
   */
  send<Input>(
    type: MessageDefinition<unknown, Input>,
    payload: NoInfer<Input>,
    options?: EnvelopeOptions,
  ): Promise<void>;
}

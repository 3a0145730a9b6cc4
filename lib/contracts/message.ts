import type { ErrorInfo } from './error-info';

/** Any value that JSON can carry. */
export type JsonValue = string | number | boolean | null | JsonValue[] | { [key: string]: JsonValue | undefined };

/** Small values of the application's own that travel beside the payload. */
export type Metadata = { [key: string]: JsonValue | undefined };

/** The state of a message. A message is New whenever it waits, for its first attempt or for a later one. */
export type MessageState = 'New' | 'InProgress' | 'Succeeded' | 'Failed' | 'Cancelled';

/** The states that a message stays in, unless an operator retries it. */
export type FinalState = Exclude<MessageState, 'New' | 'InProgress'>;

/**
 * What `cancel` did:
 *
 * - `'cancelled'`: the message was waiting, and will not run.
 * - `'requested'`: a worker has claimed the message, and will be told to stop. The message may still succeed.
 * - `'finished'`: the message had already ended.
 * - `'unknown'`: no message has this id.
 */
export type CancelResult = 'cancelled' | 'requested' | 'finished' | 'unknown';

/** What a handler receives: the payload, with the ids and the metadata that it was enqueued with. */
export interface Message<T = unknown> {
  /** A UUIDv7 in lower case. It is the same on every attempt, so it can serve as an idempotency key. */
  readonly id: string;
  readonly type: string;
  readonly stream: string;
  readonly payload: T;
  readonly entityId?: string;
  readonly userId?: string;
  readonly tenantId?: string;
  readonly correlationId?: string;
  readonly metadata: Metadata;
  readonly createdAt: Date;
  /** For a subscription's message, the id that `publish` gave. */
  readonly eventId?: string;
}

/**
 * What the handler of a subscription receives. Each subscriber's message has an `id` of its own, and all the messages
 * for one event have the same `eventId`.
 */
export interface Delivery<T = unknown> extends Message<T> {
  readonly eventId: string;
}

/** What a failure handler receives once a message has ended Failed. */
export interface MessageFailed<T = unknown> {
  /** The message that failed. If its payload no longer passes the schema, the payload is given as it was stored. */
  readonly message: Message<T>;
  readonly error: ErrorInfo;
  readonly attempts: number;
}

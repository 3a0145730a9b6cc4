import type { EntityManager } from 'typeorm';
import type { Duration } from './duration';
import type { JobScheduler } from './jobs';
import type { Message } from './message';
import type { MessageQueue } from './queue';

/** What a handler may use during one attempt. */
export interface HandlerContext {
  /**
   * Aborted when the handler should stop: the attempt has timed out, the message was cancelled, the worker has lost its
   * claim on the message, or a shutdown can wait no longer.
   *
   * @example
   * ```ts
   * handler(OrderPlaced, ({ payload }, { signal }) => fetch(`https://erp.example/${payload.orderId}`, { signal }));
   * ```
   */
  readonly signal: AbortSignal;
  /** The number of this attempt, counted from 1. */
  readonly attempt: number;
  /**
   * How many attempts the message may have. Once `attempt` has reached this number, an error makes the message end
   * Failed. For a job with no `retry`, the number grows each time that a worker is lost while it runs the job.
   */
  readonly maxAttempts: number;
  /**
   * The manager of the handler's transaction if the handler is `transactional`, and otherwise the DataSource's own.
   *
   * @example
   * ```ts
   * await context.manager.update(Order, orderId, { confirmed: true });
   * ```
   */
  readonly manager: EntityManager;
  /**
   * Enqueues messages and publishes events. They commit with the handler's transaction if the handler is
   * `transactional`, and otherwise at once.
   *
   * @example
   * ```ts
   * await context.queue.publish(OrderShipped, { orderId });
   * ```
   */
  readonly queue: MessageQueue;
  /**
   * Schedules jobs. They commit with the handler's transaction if the handler is `transactional`, and otherwise at
   * once.
   *
   * @example
   * ```ts
   * await context.jobs.schedule(SendInvoice, { orderId }, { delay: '1h' });
   * ```
   */
  readonly jobs: JobScheduler;
  /**
   * Puts the message back to run after `duration`, without using up an attempt or recording an error. It leaves the
   * handler by throwing, and a transactional handler is rolled back.
   *
   * @example
   * ```ts
   * const response = await fetch(`https://erp.example/${orderId}`);
   * if (response.status === 423) context.snooze('5m');
   * ```
   */
  snooze(duration: Duration, options?: SnoozeOptions): never;
}

/** The options of `context.snooze`. */
export interface SnoozeOptions {
  /**
   * For a throttled message: until the snooze ends, no other message of its group (`'group'`) or of its whole throttle
   * (`'all'`) is started.
   *
   * @example
   * ```ts
   * context.snooze('30s', { hold: 'group' });
   * ```
   */
  hold?: 'group' | 'all';
}

/** What a batch handler may use during one attempt. `attempt` is the highest among the messages of the batch. */
export interface BatchContext extends HandlerContext {
  /**
   * Fails the attempt of one message, as if that message's handler had thrown `error`. The rest of the batch is not
   * affected.
   *
   * @example
   * ```ts
   * batchHandler(OrderPlaced, async (messages, { fail }) => {
   *   for (const message of messages) await charge(message.payload.orderId).catch((error) => fail(message, error));
   * }, { size: 100 });
   * ```
   */
  fail(message: Pick<Message, 'id'>, error: unknown): void;
}

/** How far a job has come. */
export interface Progress {
  readonly done?: number;
  readonly total?: number;
  /** At most 1,000 characters are kept. */
  readonly text?: string;
}

/** What a job may use during one attempt. */
export interface JobContext extends HandlerContext {
  readonly jobId: string;
  readonly jobType: string;
  /** When the job was first due. For a job of a recurring schedule, the exact instant of its occurrence. */
  readonly scheduledAt: Date;
  readonly correlationId?: string;
  readonly tenantId?: string;
  /**
   * Reports how far the job has come, for `admin.get` and the dashboard. A field that is left out keeps the value that
   * this attempt last gave it. Call it as often as you like: only a few reports a second are written.
   *
   * @example
   * ```ts
   * await context.progress({ done: 40, total: 100, text: 'Writing rows' });
   * ```
   */
  progress(progress: Progress): Promise<void>;
}

/** A class that handles `Message<T>` or `MessageFailed<T>`. */
export interface IMessageHandler<M> {
  handle: (message: M, context: HandlerContext) => unknown;
}

/** A class that handles many `Message<T>` in one call. */
export interface IBatchHandler<M> {
  handle: (messages: M[], context: BatchContext) => unknown;
}

/** A class that runs a job. */
export interface IJob<Params = undefined> {
  execute: (params: Params, context: JobContext) => unknown;
}

/** How a handler or a job runs. */
export interface HandlerOptions {
  /**
   * Runs the handler in a transaction, which also marks the message as Succeeded. What the handler writes through
   * `context.manager`, `context.queue` and `context.jobs` then commits exactly once. Default: false.
   *
   * @example
   * ```ts
   * handler(OrderPlaced, async ({ payload }, { manager }) => {
   *   await manager.update(Order, payload.orderId, { confirmed: true });
   * }, { transactional: true });
   * ```
   */
  transactional?: boolean;
}

/**
 * How a batch handler runs.
 *
 * @example
 * ```ts
 * batchHandler(OrderPlaced, (messages) => console.log(messages.length), { size: 500, wait: '200ms' });
 * ```
 */
export interface BatchOptions extends HandlerOptions {
  /** The most messages in one call, from 1 to 5,000. */
  size: number;
  /** How long the oldest due message may wait for a full batch, up to an hour. Default: 0. */
  wait?: Duration;
  /** Lets one batch hold the messages of several tenants. The handler then has no `currentTenant()`. Default: false. */
  acrossTenants?: boolean;
}

/**
 * Wraps each attempt, so that an application can open a scope of its own. It must call `next` and await it.
 *
 * @example
 * ```ts
 * const timed: Middleware = async (message, _context, next) => {
 *   const startedAt = Date.now();
 *   await next();
 *   console.log(message.type, Date.now() - startedAt);
 * };
 * ```
 */
export type Middleware = (message: Message, context: HandlerContext, next: () => Promise<void>) => Promise<unknown>;

/** The failed attempt that an {@link ErrorHook} is told of. */
export interface FailedAttempt {
  /** The message. If its payload did not pass the schema, the payload is given as it was stored. */
  readonly message: Message;
  /** The number of the attempt, counted from 1. */
  readonly attempt: number;
  /** Whether the worker asks for another attempt. */
  readonly willRetry: boolean;
  /** If what failed was an attempt of a workflow's step, the name of that step. */
  readonly step?: string;
}

/**
 * Gets the original value that an attempt threw. The hook is not awaited, and cannot change what happens to the
 * message.
 */
export type ErrorHook = (error: unknown, attempt: FailedAttempt) => unknown;

/**
 * Gives the instance of a handler class for one attempt. All handlers of one attempt are resolved with the same
 * `message` object, so a container can use it as the key of a scope.
 */
export type Resolver = <T extends object>(
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- containers declare any[], which never[] does not fit
  type: new (...args: any[]) => T,
  message: Message,
) => T | Promise<T>;

/** Trace headers, such as `traceparent`, that are stored with a message. */
export type TraceCarrier = Readonly<Record<string, string>>;

/** The hooks through which a tracer follows a message from its enqueue to its handler. */
export interface MessagingTelemetry {
  /** Wraps the write of one or more messages. The trace headers that are passed to `write` are stored with each. */
  enqueue(
    batch: { readonly type: string; readonly streams: readonly string[]; readonly count: number },
    write: (trace?: TraceCarrier) => Promise<string[]>,
  ): Promise<string[]>;
  /** Wraps the handlers of one attempt. */
  run(
    attempt: {
      readonly message: Message;
      readonly attempt: number;
      readonly signal: AbortSignal;
      readonly trace?: TraceCarrier;
      /** For a batch, the trace headers of each of its messages. `message` is then the first message. */
      readonly batch?: readonly (TraceCarrier | undefined)[];
    },
    next: () => Promise<void>,
  ): Promise<void>;
  /**
   * Wraps one attempt of a workflow's step, inside `run`. It is not called when a replay takes the step's stored
   * result.
   */
  step?(
    attempt: {
      readonly message: Message;
      readonly name: string;
      readonly attempt: number;
      readonly signal: AbortSignal;
    },
    next: () => Promise<void>,
  ): Promise<void>;
}

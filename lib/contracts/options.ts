import type { DataSource, EntityManager, QueryRunner } from 'typeorm';
import type { Duration } from './duration';
import type { ErrorHook, MessagingTelemetry, Middleware, Resolver } from './handler';
import type { Logger } from './logger';
import type { RetryOptions } from './retry';

/** How one stream is consumed. */
export interface ConsumerOptions {
  /** How many of the stream's messages this host runs at a time. Default: 5. */
  maxConcurrentHandlers?: number;
  /**
   * How many more messages this host claims while all its handlers are busy, so that the next starts with no wait for
   * the database. Up to 10,000. Default: 0.
   */
  prefetch?: number;
}

/** How long finished messages are kept. */
export interface RetentionOptions {
  /** How long a message is kept after it has finished. 0 keeps messages for ever. Default: 90 days. */
  keepFor?: Duration;
  /** A different `keepFor` for some streams, by name. An entry that is `undefined` counts as left out. */
  streams?: Record<string, Duration | undefined>;
  /** How often old messages are looked for and deleted. Default: 1 hour. */
  sweepInterval?: Duration;
  /** How many old messages are deleted at a time. Default: 1,000. */
  batchSize?: number;
}

/** The options that are plain data, and so can come from a configuration file or the environment. */
export interface MessagingConfig {
  /**
   * The streams that this host enqueues to or consumes, beside `'default'`. A stream is a named queue with consumers of
   * its own. A stream that is not listed is refused, which catches a misspelt name.
   */
  streams?: readonly string[];
  /**
   * The streams whose messages this host runs, each with its limits. A host that only enqueues has none. An entry that
   * is `undefined` counts as left out.
   *
   * @example
   * ```ts
   * createMessaging({
   *   dataSource,
   *   handlers: [ConfirmOrder],
   *   streams: ['mail'],
   *   consumers: { default: {}, mail: { maxConcurrentHandlers: 20 } },
   * });
   * ```
   */
  consumers?: Record<string, ConsumerOptions | undefined>;
  /** The database schema that holds the tables. Default: `'outbox'`. */
  schema?: string;
  /**
   * Names this worker in the database. It must be unique among live processes. If it is the same after a restart, the
   * worker recovers its interrupted messages without waiting for `lease`. Default: `hostname:pid`.
   */
  instanceId?: string;
  /** How often an idle consumer looks for due messages. Default: 1 second. */
  pollInterval?: Duration;
  /**
   * Whether a commit wakes idle workers through PostgreSQL's LISTEN and NOTIFY, so that they need not wait for their
   * next poll. Default: true.
   */
  notifications?: boolean;
  /**
   * The retry policy of the messages, subscriptions, workflows and steps that have no `retry` of their own. Default: 3
   * attempts, with an exponential wait from 2 seconds up to 1 hour.
   */
  retry?: RetryOptions;
  /**
   * The retry policy of the jobs, other than workflows, that have no `retry` of their own. By default a job ends Failed
   * at its first error, or the third time that a worker is lost while it runs the job.
   */
  jobRetry?: RetryOptions;
  /**
   * How long a message stays with a worker that has stopped renewing its claim, as after a crash. Another worker can
   * then take the message. At least 1 second. Default: 30 seconds.
   */
  lease?: Duration;
  /**
   * The `timeout` of the types that have none. It is also the longest that a retry waits for a handler that has timed
   * out but not returned. Default: 30 minutes.
   */
  stuckAfter?: Duration;
  /**
   * How long finished messages are kept. A duration is short for `{ keepFor }`. Default: 90 days.
   *
   * @example
   * ```ts
   * createMessaging({ dataSource, streams: ['mail'], retention: { keepFor: '30d', streams: { mail: '1d' } } });
   * ```
   */
  retention?: Duration | RetentionOptions;
  /** How long `stop()` waits for running handlers. Default: 20 seconds. */
  shutdownTimeout?: Duration;
  /**
   * How long a worker waits for one of its own SQL statements. A handler's queries are not limited. Default: 30
   * seconds.
   */
  queryTimeout?: Duration;
  /** The largest payload that may be enqueued, in bytes of UTF-8 JSON. Up to 64 MiB. Default: 1 MiB. */
  maxPayloadBytes?: number;
  /** How late a schedule's occurrence may be before it counts as missed, and `misfire` applies. Default: 1 minute. */
  misfireThreshold?: Duration;
  /**
   * What a starting worker does if its code declares another cron or time zone than the stored schedule has: `'adopt'`
   * stores the new one, and `'keep'` leaves the stored one. Default: `'adopt'`.
   */
  onScheduleChange?: 'adopt' | 'keep';
}

/**
 * One entry of `handlers`: a decorated class or its instance, the result of a function such as `handler()` or `job()`,
 * a module namespace, or a file glob.
 */
export type HandlerSource = string | object;

/** The options of `createMessaging`. */
export interface MessagingOptions extends MessagingConfig {
  /** The database that holds the messages. It may be initialised later. */
  dataSource: DataSource;
  /**
   * The handlers, jobs and workflows that this host runs.
   *
   * @example
   * ```ts
   * const logOrder = handler(OrderPlaced, ({ payload }) => console.log(payload.orderId));
   * createMessaging({ dataSource, consumers: { default: {} }, handlers: [logOrder, 'dist/jobs/*.js'] });
   * ```
   */
  handlers?: readonly HandlerSource[];
  /** Gives the instance of a handler class, for dependency injection. Default: `new type()` for each attempt. */
  resolve?: Resolver;
  /** Wraps each attempt, inside the scope of its tenant and its transaction. */
  middleware?: Middleware;
  /**
   * Called once for each failed attempt, inside the scopes of its tenant and of `middleware`. It is not called for a
   * snooze.
   *
   * @example
   * ```ts
   * createMessaging({
   *   dataSource,
   *   onError: (error, { message, willRetry }) => console.error(message.type, willRetry, error),
   * });
   * ```
   */
  onError?: ErrorHook;
  /**
   * The fields that pass from the message being handled to the messages that its handler enqueues. The tenant and the
   * correlation id always pass. Default: `['userId']`.
   */
  inherit?: readonly Inheritable[];
  /**
   * Gives the current transaction, if a library keeps that in async context. `queue()` and `jobs()` then need no
   * argument. The function is called at each write.
   *
   * @example
   * ```ts
   * // With typeorm-transactional:
   * const messaging = createMessaging({ dataSource, currentManager: () => dataSource.manager });
   * await messaging.queue().enqueue(OrderPlaced, { orderId });
   * ```
   */
  currentManager?: () => EntityManager | QueryRunner | undefined;
  /** Traces and measures enqueues and attempts. `createTelemetry` of `typeorm-outbox/otel` makes one. */
  telemetry?: MessagingTelemetry;
  /** Where warnings and errors go. Default: the console. */
  logger?: Logger;
}

/** What the option `inherit` can name. */
export type Inheritable = 'userId' | 'entityId' | 'metadata';

import type { DataSource, EntityManager, QueryRunner } from 'typeorm';
import type { Duration } from './duration';
import type { ErrorHook, MessagingTelemetry, Middleware, Resolver } from './handler';
import type { Logger } from './logger';
import type { RetryOptions } from './retry';

/** How one stream is consumed. */
export interface ConsumerOptions {
  /** Default: 5. */
  maxConcurrentHandlers?: number;
  /** How many messages to claim ahead of free slots, up to 10,000. Default: 0. */
  prefetch?: number;
}

/** How long finished messages are kept. */
export interface RetentionOptions {
  /** From the finish time; 0 keeps them for ever. Default: 90 days. */
  keepFor?: Duration;
  /** `keepFor` for single streams. An entry that is `undefined` is left out. */
  streams?: Record<string, Duration | undefined>;
  /** Default: 1 hour. */
  sweepInterval?: Duration;
  /** Default: 1,000. */
  batchSize?: number;
}

/** The options that are plain data, and so can come from a configuration file or the environment. */
export interface MessagingConfig {
  /** The streams that this host uses, beside `'default'`. */
  streams?: readonly string[];
  /** The streams that this host consumes. A web host has none. An entry that is `undefined` is left out. */
  consumers?: Record<string, ConsumerOptions | undefined>;
  /** The database schema that holds the tables. Default: `'outbox'`. */
  schema?: string;
  /** Unique per live process, and the same again after a restart. Default: `hostname:pid`. */
  instanceId?: string;
  /** Default: 1 second. */
  pollInterval?: Duration;
  /** Whether commits are announced and listened for, on PostgreSQL. Default: true. */
  notifications?: boolean;
  /** For messages, subscriptions, workflows and steps with no `retry`. Default: 3 attempts, exponential from 2 seconds, at most 1 hour. */
  retry?: RetryOptions;
  /** For jobs, but not workflows, with no `retry`. Default: a job ends at its first error, or its third lost worker. */
  jobRetry?: RetryOptions;
  /** How long a claim outlives its last renewal; 1 second or more. Default: 30 seconds. */
  lease?: Duration;
  /** The longest that a type with no `timeout` may run, and that a retry waits for an overdue handler. Default: 30 minutes. */
  stuckAfter?: Duration;
  /** A duration is short for `{ keepFor }`. */
  retention?: Duration | RetentionOptions;
  /** How long `stop()` waits for running handlers. Default: 20 seconds. */
  shutdownTimeout?: Duration;
  /** How long a worker waits for a statement of its own. Default: 30 seconds. */
  queryTimeout?: Duration;
  /** Default: 1 MiB. */
  maxPayloadBytes?: number;
  /** How late an occurrence may be before its schedule's `misfire` applies. Default: 1 minute. */
  misfireThreshold?: Duration;
  /** What happens to a stored schedule whose cron or zone differs in code. Default: `'adopt'`. */
  onScheduleChange?: 'adopt' | 'keep';
}

/** A decorated class or its instance, what a function such as `handler()` or `job()` gave, a module namespace, or a file glob. */
export type HandlerSource = string | object;

/** The options of `createMessaging`. */
export interface MessagingOptions extends MessagingConfig {
  dataSource: DataSource;
  handlers?: readonly HandlerSource[];
  /** Default: `new type()` for each message. */
  resolve?: Resolver;
  middleware?: Middleware;
  /** Called once for each failed attempt, inside its tenant and middleware scope. A snooze is no failure. */
  onError?: ErrorHook;
  /** The fields of a run's message that pass to what it enqueues, as its tenant and correlation id do. Default: none. */
  inherit?: readonly Inheritable[];
  /** Gives the ambient transaction, for `queue()` and `jobs()` with no argument. Called at each write. */
  currentManager?: () => EntityManager | QueryRunner | undefined;
  telemetry?: MessagingTelemetry;
  /** Default: the console. */
  logger?: Logger;
}

/** What the option `inherit` can name. */
export type Inheritable = 'userId' | 'entityId' | 'metadata';

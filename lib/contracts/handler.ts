import type { EntityManager } from 'typeorm';
import type { Duration } from './duration';
import type { JobScheduler } from './jobs';
import type { Message } from './message';
import type { MessageQueue } from './queue';

/** What a handler may use during one attempt. */
export interface HandlerContext {
  /** Aborted on a timeout, a cancel, a lost claim, or a shutdown that can wait no longer. */
  readonly signal: AbortSignal;
  /** Counts from 1. */
  readonly attempt: number;
  /** An error is final once `attempt` has reached it. For a job with no `retry`, it grows with each lost worker. */
  readonly maxAttempts: number;
  /** In the handler's transaction if it is `transactional`; otherwise the DataSource's own manager. */
  readonly manager: EntityManager;
  /** In the handler's transaction if it is `transactional`; otherwise autocommit. */
  readonly queue: MessageQueue;
  /** In the handler's transaction if it is `transactional`; otherwise autocommit. */
  readonly jobs: JobScheduler;
  /** Leaves the handler by throwing, and puts the message back for later without spending an attempt. */
  snooze(duration: Duration, options?: SnoozeOptions): never;
}

/** What else a snooze does. */
export interface SnoozeOptions {
  /** For a throttled message: start nothing else of its group, or of its whole throttle, for as long. */
  hold?: 'group' | 'all';
}

/** What the handler of a batch may use during one attempt. Its `attempt` is the highest among its messages. */
export interface BatchContext extends HandlerContext {
  /** Fails the attempt of one message, as if a handler of its own had thrown this. The others are not affected. */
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
  /** The first due time; for a recurring schedule, the exact instant of the occurrence. */
  readonly scheduledAt: Date;
  readonly correlationId?: string;
  readonly tenantId?: string;
  /** Reports how far it has come. A field that is left out stays as this run last gave it. Call it as often as you like. */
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
  /** Commit its writes, what it enqueues and the acknowledgement together. */
  transactional?: boolean;
}

/** How the handler of a batch runs. */
export interface BatchOptions extends HandlerOptions {
  /** The most messages in one call, from 1 to 5,000. */
  size: number;
  /** How long the oldest due message may wait for a full batch, up to an hour. Default: 0. */
  wait?: Duration;
  /** Lets a batch hold the messages of several tenants. It then runs as no tenant. */
  acrossTenants?: boolean;
}

/** Wraps each run, so that an application can open a scope of its own. It must call `next` and await it. */
export type Middleware = (message: Message, context: HandlerContext, next: () => Promise<void>) => Promise<unknown>;

/** The failed attempt that an {@link ErrorHook} is told of. */
export interface FailedAttempt {
  /** If its payload could not be read, that is given as it was stored. */
  readonly message: Message;
  /** Counts from 1. */
  readonly attempt: number;
  /** Whether the worker asks for another attempt. */
  readonly willRetry: boolean;
  /** The name of the workflow's step, if the attempt was one of a step. */
  readonly step?: string;
}

/** Gets the very value that an attempt threw. It is not awaited, and nothing that it does changes the outcome. */
export type ErrorHook = (error: unknown, attempt: FailedAttempt) => unknown;

/** Makes the instance of a handler class for one run. All handlers of a run are resolved with the same `message`. */
export type Resolver = <T extends object>(
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- containers declare any[], which never[] does not fit
  type: new (...args: any[]) => T,
  message: Message,
) => T | Promise<T>;

/** Trace headers, such as `traceparent`, that are stored with a message. */
export type TraceCarrier = Readonly<Record<string, string>>;

/** The hooks through which a tracer follows a message from its enqueue to its handler. */
export interface MessagingTelemetry {
  /** Wraps the write of one or more messages. What is passed to `write` is stored with each. */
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
      /** For a batch: what was stored with each of its messages. `message` is then the first. */
      readonly batch?: readonly (TraceCarrier | undefined)[];
    },
    next: () => Promise<void>,
  ): Promise<void>;
  /** Wraps one attempt of a workflow's step, inside `run`. A step that is answered from the database has none. */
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

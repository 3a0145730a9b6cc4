import type { EntityManager } from 'typeorm';
import type { Duration } from './duration';
import type { IJobScheduler } from './job-contract';
import type { Message } from './message';
import type { IMessageQueue } from './queue-contract';

/** What a handler may use during one attempt. */
export interface HandlerContext {
  /** Aborted on a timeout, a cancel, a lost claim, or a shutdown that can wait no longer. */
  readonly signal: AbortSignal;
  /** Counts from 1. */
  readonly attempt: number;
  readonly maxAttempts: number;
  /** In the handler's transaction if it is `transactional`; otherwise the DataSource's own manager. */
  readonly manager: EntityManager;
  /** In the handler's transaction if it is `transactional`; otherwise autocommit. */
  readonly queue: IMessageQueue;
  /** In the handler's transaction if it is `transactional`; otherwise autocommit. */
  readonly jobs: IJobScheduler;
  /** Leaves the handler by throwing, and puts the message back for later without spending an attempt. */
  snooze(duration: Duration): never;
}

/** What a job may use during one attempt. */
export interface JobContext extends HandlerContext {
  readonly jobId: string;
  readonly jobType: string;
  /** The first due time; for a recurring schedule, the exact instant of the occurrence. */
  readonly scheduledAt: Date;
  readonly correlationId?: string;
  readonly tenantId?: string;
}

/** A class that handles `Message<T>` or `MessageFailed<T>`. */
export interface IMessageHandler<M> {
  handle: (message: M, context: HandlerContext) => unknown;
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

/** Wraps each run, so that an application can open a scope of its own. It must call `next` and await it. */
export type Middleware = (message: Message, context: HandlerContext, next: () => Promise<void>) => Promise<unknown>;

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
    },
    next: () => Promise<void>,
  ): Promise<void>;
}

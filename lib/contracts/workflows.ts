import type { JobDefinition, SignalDefinition } from './definition';
import type { Duration } from './duration';
import type { ErrorInfo } from './error-info';
import type { JobContext, Progress } from './handler';
import type { EnqueueOptions } from './queue';
import type { RetryOptions } from './retry';

/** What a step may not return. Most built-in classes have a `Symbol.toStringTag`, as `Map` and `Buffer` do. */
type NotJson =
  | bigint
  | symbol
  | RegExp
  | URL
  | ReadonlyMap<unknown, unknown>
  | ReadonlySet<unknown>
  | { readonly [Symbol.toStringTag]: string }
  | ((...args: never[]) => unknown);

/** What is left of a value after JSON: a `Date` is text, and a class has only its data. What is refused is `never`. */
export type Jsonified<T> = unknown extends T
  ? T
  : T extends string | number | boolean | null | undefined | void
    ? T
    : T extends NotJson
      ? never
      : T extends { toJSON(): infer Json }
        ? Jsonified<Json>
        : T extends readonly unknown[]
          ? { [Index in keyof T]: Jsonified<T[Index]> }
          : { [Key in keyof T as T[Key] extends (...args: never[]) => unknown ? never : Key]: Jsonified<T[Key]> };

/** How one step runs. */
export interface StepOptions {
  /** Default: the worker's `retry`. */
  retry?: RetryOptions;
  /** The longest that one attempt of the step may run. The workflow's own `timeout` also holds. */
  timeout?: Duration;
  /** Commit its writes, what it enqueues and its record together, exactly once. */
  transactional?: boolean;
}

/** How a child is scheduled. Its tenant and correlation id are the workflow's. */
export type ChildOptions = Pick<
  EnqueueOptions,
  'stream' | 'delay' | 'priority' | 'group' | 'orderingKey' | 'entityId' | 'userId' | 'metadata'
>;

/** How the children of a `map` are scheduled. */
export interface MapOptions extends ChildOptions {
  /** `'cancel'` (default): the first failure cancels the rest, and is thrown. `'continue'`: all run, and none is thrown. */
  onFailure?: 'cancel' | 'continue';
}

/** What a workflow's function may use. Each step has a name that no other step of the workflow has. */
export interface Flow extends Pick<JobContext, 'jobId' | 'jobType' | 'scheduledAt' | 'correlationId' | 'tenantId'> {
  /** Runs a function at least once, and stores its result. Throws `StepFailedError` when its attempts are spent. */
  step<T>(name: string, run: (context: JobContext) => T, options?: StepOptions): Promise<Jsonified<Awaited<T>>>;
  /** Runs a job or a workflow as a child, on any worker, and resolves with its result. */
  run<Input, Result>(
    name: string,
    job: JobDefinition<unknown, Input, Result>,
    ...rest: undefined extends Input
      ? [params?: NoInfer<Input>, options?: ChildOptions]
      : [params: NoInfer<Input>, options?: ChildOptions]
  ): Promise<Result>;
  /** Runs a child for each item, and resolves with how each ended, as `Promise.allSettled` does. */
  map<Input, Result>(
    name: string,
    job: JobDefinition<unknown, Input, Result>,
    items: readonly NoInfer<Input>[],
    options: MapOptions & { onFailure: 'continue' },
  ): Promise<PromiseSettledResult<Result>[]>;
  /** Runs a child for each item, and resolves with their results in order. */
  map<Input, Result>(
    name: string,
    job: JobDefinition<unknown, Input, Result>,
    items: readonly NoInfer<Input>[],
    options?: MapOptions & { onFailure?: 'cancel' },
  ): Promise<Result[]>;
  /** Resolves with the payload of the next such signal, or with undefined once `timeout` has passed. */
  waitFor<T>(
    name: string,
    signal: SignalDefinition<T, unknown>,
    options: { timeout: Duration },
  ): Promise<T | undefined>;
  /** Resolves with the payload of the next such signal. */
  waitFor<T>(name: string, signal: SignalDefinition<T, unknown>, options?: { timeout?: undefined }): Promise<T>;
  /** Waits this long, by the database's clock. */
  sleep(name: string, duration: Duration): Promise<void>;
  /** Reports how far the workflow has come, as a job does. It resolves at once, and a replay does not take it back. */
  progress(progress: Progress): Promise<void>;
}

/** A class that runs a workflow. */
export interface IWorkflow<Params = undefined> {
  execute: (params: Params, flow: Flow) => unknown;
}

/** The method of {@link Flow} that made a step. */
export type StepKind = 'step' | 'run' | 'map' | 'waitFor' | 'sleep';

/** A step of a workflow that has ended or waits. One that is running its first attempt has no record yet. */
export interface StepInfo {
  readonly name: string;
  readonly kind: StepKind;
  readonly state: 'Waiting' | 'Succeeded' | 'Failed';
  readonly startedAt: Date;
  readonly finishedAt?: Date;
  /** The attempts that its function has had. */
  readonly attempts: number;
  /** While it waits: the end of a sleep, of the wait for a signal, or of the wait before another attempt. */
  readonly until?: Date;
  /** The name of the signal that it takes. */
  readonly signal?: string;
  /** Set if it waited for a signal, and none came in time. */
  readonly timedOut?: true;
  /** What its function returned, or its signal's payload. */
  readonly result?: unknown;
  /** The error that it failed with, or that of its last attempt. */
  readonly error?: ErrorInfo;
  /** For a `run` or a `map`. */
  readonly children?: {
    readonly type: string;
    readonly total: number;
    readonly succeeded: number;
    /** Failed, cancelled or deleted. */
    readonly failed: number;
    /** The first 20, with those that did not succeed in front. */
    readonly ids: readonly string[];
  };
}

/** A signal that was sent to a workflow. */
export interface SignalInfo {
  readonly name: string;
  readonly payload: unknown;
  readonly sentAt: Date;
  /** Whether a `waitFor` has taken it. */
  readonly received: boolean;
}

/** Why an operator's retry leaves a workflow, or the child of one, as it is. */
export type SkipCode =
  | 'compensated'
  | 'maybeCompensated'
  | 'childCompensated'
  | 'childRemoved'
  | 'handledByParent'
  | 'parentMovedOn'
  | 'replaced'
  | 'parentRemoved'
  | 'retryParent'
  | 'parentBusy';

/** What is kept beside a job or a workflow. */
export interface JobDetails {
  /** As it was stored, before its schema. */
  readonly result?: unknown;
  readonly progress?: Progress;
  /** In the order in which they began. */
  readonly steps?: readonly StepInfo[];
  /** The steps that wait, while the workflow does. */
  readonly waitingFor?: readonly StepInfo[];
  /** The last 100, oldest first. */
  readonly signals?: readonly SignalInfo[];
  /** For a child, the id of its workflow. */
  readonly parentId?: string;
}

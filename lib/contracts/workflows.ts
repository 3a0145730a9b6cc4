import type { JobDefinition, SignalDefinition } from './definition';
import type { Duration } from './duration';
import type { ErrorInfo } from './error-info';
import type { JobContext, Progress } from './handler';
import type { EnqueueOptions } from './queue';
import type { RetryOptions } from './retry';

/**
 * What a step may not return, because JSON cannot hold it. `Symbol.toStringTag` matches most built-in classes, such as
 * `Map` and `Buffer`.
 */
type NotJson =
  | bigint
  | symbol
  | RegExp
  | URL
  | ReadonlyMap<unknown, unknown>
  | ReadonlySet<unknown>
  | { readonly [Symbol.toStringTag]: string }
  | ((...args: never[]) => unknown);

/**
 * The type of a value after it has been stored as JSON and read back: a `Date` becomes text, and an instance keeps only
 * its data. A value that cannot be stored becomes `never`.
 */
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
  /** How often the step is tried, and how long it waits between attempts. Default: the worker's `retry`. */
  retry?: RetryOptions;
  /** The longest that one attempt of the step may run. The workflow's own `timeout` applies as well. */
  timeout?: Duration;
  /**
   * Runs the step in a transaction, which also stores the step's result. What the step writes and enqueues through its
   * context then commits exactly once. Default: false.
   */
  transactional?: boolean;
}

/** How a workflow's child job is scheduled. The child gets the workflow's tenant and correlation id. */
export type ChildOptions = Pick<
  EnqueueOptions,
  'stream' | 'delay' | 'priority' | 'group' | 'orderingKey' | 'entityId' | 'userId' | 'metadata'
>;

/** How the children of a `map` are scheduled. */
export interface MapOptions extends ChildOptions {
  /**
   * What happens if a child fails. With `'cancel'`, the default, the other children are cancelled and `map` throws.
   * With `'continue'`, all children run, and `map` resolves as `Promise.allSettled` does.
   */
  onFailure?: 'cancel' | 'continue';
}

/**
 * What a workflow's function may use. After a wait or a crash, a worker replays the function from the top, and each
 * step that has finished gives its stored result at once. Steps are matched by name, so give each step of a workflow a
 * different one. Keep queries, requests and random values inside steps.
 *
 * @example
 * ```ts
 * workflow(Checkout, async ({ orderId }, flow) => {
 *   await flow.step('charge', () => charge(orderId));
 *   await flow.sleep('cooling off', '1d');
 *   await flow.run('invoice', SendInvoice, { orderId });
 * });
 * ```
 */
export interface Flow extends Pick<JobContext, 'jobId' | 'jobType' | 'scheduledAt' | 'correlationId' | 'tenantId'> {
  /**
   * Runs a function at least once, and stores its result as JSON. Throws `StepFailedError` once the step has used up
   * its attempts.
   *
   * @example
   * ```ts
   * const { receipt } = await flow.step('charge', () => charge(orderId), { retry: { maxAttempts: 5 } });
   * ```
   */
  step<T>(name: string, run: (context: JobContext) => T, options?: StepOptions): Promise<Jsonified<Awaited<T>>>;
  /**
   * Runs a job or a workflow as a child, on any worker, and resolves with its result. Throws `StepFailedError` if the
   * child does not succeed.
   *
   * @example
   * ```ts
   * const invoiceUrl = await flow.run('invoice', SendInvoice, { orderId });
   * ```
   */
  run<Input, Result>(
    name: string,
    job: JobDefinition<unknown, Input, Result>,
    ...rest: undefined extends Input
      ? [params?: NoInfer<Input>, options?: ChildOptions]
      : [params: NoInfer<Input>, options?: ChildOptions]
  ): Promise<Result>;
  /**
   * Runs a child job for each item, and resolves with how each child ended, as `Promise.allSettled` does.
   *
   * @example
   * ```ts
   * const results = await flow.map('invoices', SendInvoice, [{ orderId: 1 }], { onFailure: 'continue' });
   * const failures = results.filter(({ status }) => status === 'rejected');
   * ```
   */
  map<Input, Result>(
    name: string,
    job: JobDefinition<unknown, Input, Result>,
    items: readonly NoInfer<Input>[],
    options: MapOptions & { onFailure: 'continue' },
  ): Promise<PromiseSettledResult<Result>[]>;
  /**
   * Runs a child job for each item, and resolves with their results in the order of `items`. If a child does not
   * succeed, the others are cancelled and `StepFailedError` is thrown.
   *
   * @example
   * ```ts
   * const invoiceUrls = await flow.map('invoices', SendInvoice, [{ orderId: 1 }, { orderId: 2 }]);
   * ```
   */
  map<Input, Result>(
    name: string,
    job: JobDefinition<unknown, Input, Result>,
    items: readonly NoInfer<Input>[],
    options?: MapOptions & { onFailure?: 'cancel' },
  ): Promise<Result[]>;
  /**
   * Waits for a signal from `jobs.signal`, and resolves with its payload, or with undefined once `timeout` has passed.
   * A signal that was sent earlier counts too, and each is received once.
   *
   * @example
   * ```ts
   * const approval = await flow.waitFor('approval', Approved, { timeout: '3d' });
   * if (!approval) throw new Error('Nobody approved the order in time.');
   * ```
   */
  waitFor<T>(
    name: string,
    signal: SignalDefinition<T, unknown>,
    options: { timeout: Duration },
  ): Promise<T | undefined>;
  /**
   * Waits for a signal from `jobs.signal`, and resolves with its payload. A signal that was sent earlier counts too,
   * and each is received once.
   *
   * @example
   * ```ts
   * const { by } = await flow.waitFor('approval', Approved);
   * ```
   */
  waitFor<T>(name: string, signal: SignalDefinition<T, unknown>, options?: { timeout?: undefined }): Promise<T>;
  /**
   * Waits for `duration`, by the database's clock. A workflow that only waits occupies no worker.
   *
   * @example
   * ```ts
   * await flow.sleep('cooling off', '14d');
   * ```
   */
  sleep(name: string, duration: Duration): Promise<void>;
  /**
   * Reports how far the workflow has come, as a job's `progress` does. It resolves at once. A replay that repeats
   * earlier reports does not move the progress back.
   *
   * @example
   * ```ts
   * await flow.progress({ done: 2, total: 3, text: 'Waiting for approval' });
   * ```
   */
  progress(progress: Progress): Promise<void>;
}

/** A class that runs a workflow. */
export interface IWorkflow<Params = undefined> {
  execute: (params: Params, flow: Flow) => unknown;
}

/** The method of {@link Flow} that made a step. */
export type StepKind = 'step' | 'run' | 'map' | 'waitFor' | 'sleep';

/** A step of a workflow that has ended or is waiting. A step that is running its first attempt is not stored yet. */
export interface StepInfo {
  readonly name: string;
  readonly kind: StepKind;
  readonly state: 'Waiting' | 'Succeeded' | 'Failed';
  readonly startedAt: Date;
  readonly finishedAt?: Date;
  /** How many attempts the step's function has had. */
  readonly attempts: number;
  /** For a waiting step, when its sleep ends, its wait for a signal times out, or its next attempt is due. */
  readonly until?: Date;
  /** For a `waitFor`, the name of the signal. */
  readonly signal?: string;
  /** Set if the step waited for a signal, and none came in time. */
  readonly timedOut?: true;
  /** What the step's function returned, or the payload of the signal that the step received. */
  readonly result?: unknown;
  /** The error that the step failed with, or the error of its last attempt. */
  readonly error?: ErrorInfo;
  /** The child jobs of a `run` or a `map`. */
  readonly children?: {
    readonly type: string;
    readonly total: number;
    readonly succeeded: number;
    /** How many children have failed, or were cancelled or deleted. */
    readonly failed: number;
    /** The ids of up to 20 children. Those that did not succeed come first. */
    readonly ids: readonly string[];
  };
}

/** A signal that was sent to a workflow. */
export interface SignalInfo {
  readonly name: string;
  readonly payload: unknown;
  readonly sentAt: Date;
  /** Whether a `waitFor` has received the signal. */
  readonly received: boolean;
}

/** Why `admin.retry` has skipped a workflow, or a workflow's child. The result's `reasons` explain each code. */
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

/** What `admin.get` adds for a job or a workflow. */
export interface JobDetails {
  /** What the job returned, as it was stored. The `result` schema has not been applied to it. */
  readonly result?: unknown;
  readonly progress?: Progress;
  /** A workflow's steps, in the order in which they began. */
  readonly steps?: readonly StepInfo[];
  /** While a workflow is waiting, the steps that it waits for. */
  readonly waitingFor?: readonly StepInfo[];
  /** The last 100 signals that were sent to a workflow, oldest first. */
  readonly signals?: readonly SignalInfo[];
  /** For a workflow's child, the id of that workflow. */
  readonly parentId?: string;
}

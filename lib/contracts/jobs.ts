import type { JobDefinition, SignalDefinition, WorkflowDefinition } from './definition';
import type { Duration } from './duration';
import type { Identifier } from './identifier';
import type { CancelResult } from './message';
import type { EnqueueOptions } from './queue';

/** A `params` field, which is optional only if the job needs no parameters. */
export type ParamsField<Input> = undefined extends Input ? { params?: Input } : { params: Input };

/** The job to run after a success, with parameters of its own. */
export type Continuation<Input> =
  | ({ job: JobDefinition<unknown, Input> } & ParamsField<NoInfer<Input>>)
  | (JobDefinition<unknown, Input> & ParamsField<NoInfer<Input>>);

/** How one job is scheduled. */
export interface ScheduleOptions<NextInput = unknown> extends EnqueueOptions {
  /**
   * The job to schedule when this one succeeds, in place of the definition's `continueWith`.
   *
   * @example
   * ```ts
   * await jobs.schedule(Cleanup, undefined, { continueWith: { job: SendInvoice, params: { orderId } } });
   * ```
   */
  continueWith?: Continuation<NextInput>;
}

/**
 * What a schedule does about the occurrences that it missed, as when no worker was up: `'runOnce'` runs one job for
 * them all, and `'skip'` runs none.
 */
export type MisfirePolicy = 'runOnce' | 'skip';

/** When a job recurs. */
export interface RecurrenceOptions {
  /** A cron expression of five fields, or of six with the seconds first, or a name such as `'@daily'`. */
  cron: string;
  /** The IANA time zone in which `cron` is read, such as `'Europe/Rome'`. Default: `'UTC'`. */
  timeZone?: string;
  /** Identifies the schedule among all schedules. Default: the job's name. */
  id?: string;
  /** What to do about missed occurrences. Default: `'runOnce'`. */
  misfire?: MisfirePolicy;
  /** How late an occurrence may be before it counts as missed. Default: the worker's `misfireThreshold`. */
  misfireThreshold?: Duration;
  /** Skips an occurrence while the job of the previous occurrence has not finished. Default: false. */
  skipIfUnfinished?: boolean;
  /** The tenant of the schedule's jobs. */
  tenantId?: Identifier;
}

/** A recurring schedule as it is stored. */
export interface RecurringSchedule {
  readonly id: string;
  readonly jobType: string;
  readonly stream: string;
  readonly cron: string;
  readonly timeZone: string;
  readonly misfire: MisfirePolicy;
  readonly skipIfUnfinished: boolean;
  readonly enabled: boolean;
  /** Whether a handler declares the schedule in code, as opposed to a call of `upsertRecurring`. */
  readonly declared: boolean;
  readonly tenantId?: string;
  readonly params?: unknown;
  readonly nextRunAt: Date;
  readonly lastRunAt?: Date;
  readonly lastJobId?: string;
}

/** Which schedules to list. They come in the order of their ids. */
export interface RecurringFilter {
  jobType?: string;
  tenantId?: Identifier;
  /** Lists only the schedules whose ids come after this one. For the next page, give the last id of this page. */
  after?: string;
  /** The most schedules to list. Default: no limit. */
  limit?: number;
}

/** Schedules jobs, in the transaction that was given to `messaging.jobs()`. */
export interface IJobScheduler {
  /**
   * Schedules one job, and resolves with its id. The job is due at once, unless the options give a later time.
   *
   * @example
   * ```ts
   * const id = await messaging.jobs(tx).schedule(SendInvoice, { orderId }, { delay: '1h' });
   * ```
   */
  schedule<Input, NextInput = unknown>(
    job: JobDefinition<unknown, Input>,
    ...rest: undefined extends Input
      ? [params?: NoInfer<Input>, options?: ScheduleOptions<NextInput>]
      : [params: NoInfer<Input>, options?: ScheduleOptions<NextInput>]
  ): Promise<string>;
  /**
   * Cancels a waiting job, or asks a running job to stop by aborting its `context.signal`.
   *
   * @example
   * ```ts
   * const id = await jobs.schedule(Cleanup);
   * const result = await jobs.cancel(id); // 'cancelled'
   * ```
   */
  cancel(id: string): Promise<CancelResult>;
  /**
   * Creates a recurring schedule, or overwrites the one that has this id. An existing schedule keeps its next run
   * unless the cron or the time zone changes, and a disabled schedule stays disabled.
   *
   * @example
   * ```ts
   * await jobs.upsertRecurring(Cleanup, { id: 'nightly-cleanup', cron: '0 2 * * *', timeZone: 'Europe/Rome' });
   * ```
   */
  upsertRecurring<Input>(
    job: JobDefinition<unknown, Input>,
    options: RecurrenceOptions & ParamsField<NoInfer<Input>>,
  ): Promise<void>;
  /**
   * Stops a schedule from firing. Resolves with false if there is no such schedule.
   *
   * @example
   * ```ts
   * await jobs.disableRecurring('nightly-cleanup');
   * ```
   */
  disableRecurring(id: string): Promise<boolean>;
  /**
   * Resumes a schedule at its next future occurrence. Resolves with false if there is no such schedule.
   *
   * @example
   * ```ts
   * await jobs.enableRecurring('nightly-cleanup');
   * ```
   */
  enableRecurring(id: string): Promise<boolean>;
  /**
   * Deletes a schedule, but not the jobs that it has written. Resolves with false if there is no such schedule.
   *
   * @example
   * ```ts
   * await jobs.removeRecurring('nightly-cleanup');
   * ```
   */
  removeRecurring(id: string): Promise<boolean>;
  /**
   * Writes one extra job for a schedule, even a disabled one. Resolves with the job's id, or with undefined if there is
   * no such schedule.
   *
   * @example
   * ```ts
   * const jobId = await jobs.runRecurringNow('nightly-cleanup');
   * ```
   */
  runRecurringNow(id: string): Promise<string | undefined>;
  /**
   * Lists the stored schedules, in the order of their ids.
   *
   * @example
   * ```ts
   * const schedules = await jobs.listRecurring({ jobType: Cleanup.name, limit: 50 });
   * ```
   */
  listRecurring(filter?: RecurringFilter): Promise<RecurringSchedule[]>;
}

/** One job of a `scheduleMany`. */
export type ScheduleItem<Input> = ScheduleOptions & ParamsField<Input>;

/**
 * Where a signal goes: to the workflow with this id, or to all unfinished workflows of one definition that were
 * scheduled with this `entityId`.
 */
export type SignalTarget =
  | string
  | {
      readonly workflow: WorkflowDefinition;
      readonly entityId: Identifier;
      /**
       * The tenant whose workflows get the signal, or null for the workflows that have no tenant. By default the signal
       * reaches the workflows of the current tenant, and those that have none.
       */
      readonly tenantId?: Identifier | null;
    };

/** Schedules jobs and signals workflows. Get one from `messaging.jobs()`, or from a handler's context. */
export interface JobScheduler extends IJobScheduler {
  /**
   * Schedules all of the jobs or none, and resolves with their ids in the order of `items`.
   *
   * @example
   * ```ts
   * await jobs.scheduleMany(SendInvoice, [{ params: { orderId: 1 } }, { params: { orderId: 2 }, delay: '1h' }]);
   * ```
   */
  scheduleMany<Input>(
    job: JobDefinition<unknown, Input>,
    items: readonly ScheduleItem<NoInfer<Input>>[],
  ): Promise<string[]>;
  /**
   * Sends a signal, which is kept until the workflow takes it with `flow.waitFor`. Resolves with the number of
   * unfinished workflows that the signal reached.
   *
   * An id is not checked to be a workflow's. If it belongs to any other unfinished message, that message is counted
   * too, and ignores the signal.
   *
   * @example
   * ```ts
   * await jobs.schedule(Checkout, { orderId }, { entityId: orderId });
   * await jobs.signal({ workflow: Checkout, entityId: orderId }, Approved, { by: 'finance' });
   * ```
   */
  signal<Input>(
    target: SignalTarget,
    signal: SignalDefinition<unknown, Input>,
    ...rest: undefined extends Input ? [payload?: NoInfer<Input>] : [payload: NoInfer<Input>]
  ): Promise<number>;
}

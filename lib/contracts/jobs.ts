import type { JobDefinition, SignalDefinition, WorkflowDefinition } from './definition';
import type { Duration } from './duration';
import type { Identifier } from './identifier';
import type { CancelResult } from './message';
import type { EnqueueOptions } from './queue';

/** A `params` field that may be left out only if the job can do without. */
export type ParamsField<Input> = undefined extends Input ? { params?: Input } : { params: Input };

/** The job to run after a success, with parameters of its own. */
export type Continuation<Input> =
  | ({ job: JobDefinition<unknown, Input> } & ParamsField<NoInfer<Input>>)
  | (JobDefinition<unknown, Input> & ParamsField<NoInfer<Input>>);

/** How one job is scheduled. */
export interface ScheduleOptions<NextInput = unknown> extends EnqueueOptions {
  /** Takes the place of the definition's `continueWith`. */
  continueWith?: Continuation<NextInput>;
}

/** What to do with occurrences that were missed: run one job for them all, or none. */
export type MisfirePolicy = 'runOnce' | 'skip';

/** When a job recurs. */
export interface RecurrenceOptions {
  /** Five fields, or six with seconds first. */
  cron: string;
  /** An IANA name. Default: `'UTC'`. */
  timeZone?: string;
  /** Default: the job's name. */
  id?: string;
  /** Default: `'runOnce'`. */
  misfire?: MisfirePolicy;
  /** How late an occurrence may be before `misfire` applies. Default: the worker's setting. */
  misfireThreshold?: Duration;
  /** Skip an occurrence while the job of the last one has not finished. */
  skipIfUnfinished?: boolean;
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
  /** Whether it comes from a declaration in code, rather than from `upsertRecurring`. */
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
  /** The last id of the page before. */
  after?: string;
  /** Default: all of them. */
  limit?: number;
}

/** Schedules jobs in the transaction that it was made for. */
export interface IJobScheduler {
  /** Writes one job, due now unless the options say when, and resolves with its id. */
  schedule<Input, NextInput = unknown>(
    job: JobDefinition<unknown, Input>,
    ...rest: undefined extends Input
      ? [params?: NoInfer<Input>, options?: ScheduleOptions<NextInput>]
      : [params: NoInfer<Input>, options?: ScheduleOptions<NextInput>]
  ): Promise<string>;
  /** Cancels a waiting job, or asks a running one to stop. */
  cancel(id: string): Promise<CancelResult>;
  /** Creates or changes a schedule. It keeps its next run unless the cron or zone changes, and stays disabled if it is. */
  upsertRecurring<Input>(
    job: JobDefinition<unknown, Input>,
    options: RecurrenceOptions & ParamsField<NoInfer<Input>>,
  ): Promise<void>;
  /** Stops a schedule from firing. Resolves with whether it exists. */
  disableRecurring(id: string): Promise<boolean>;
  /** Resumes a schedule at its next occurrence. Resolves with whether it exists. */
  enableRecurring(id: string): Promise<boolean>;
  /** Deletes a schedule, but not the jobs it has written. Resolves with whether it existed. */
  removeRecurring(id: string): Promise<boolean>;
  /** Writes one extra job for a schedule. Resolves with the job's id, or undefined if there is no such schedule. */
  runRecurringNow(id: string): Promise<string | undefined>;
  /** Reads the stored schedules. */
  listRecurring(filter?: RecurringFilter): Promise<RecurringSchedule[]>;
}

/** One job of a `scheduleMany`. */
export type ScheduleItem<Input> = ScheduleOptions & ParamsField<Input>;

/** The id of a workflow, or all unfinished workflows of one definition that were scheduled with this `entityId`. */
export type SignalTarget =
  | string
  | {
      readonly workflow: WorkflowDefinition;
      readonly entityId: Identifier;
      /** Null means no tenant. Default: the tenant of the current scope, and workflows that have none. */
      readonly tenantId?: Identifier | null;
    };

/** What `messaging.jobs()` and a handler's context give. */
export interface JobScheduler extends IJobScheduler {
  /** Writes all of the jobs or none, and resolves with their ids in the same order. */
  scheduleMany<Input>(
    job: JobDefinition<unknown, Input>,
    items: readonly ScheduleItem<NoInfer<Input>>[],
  ): Promise<string[]>;
  /**
   * Sends a signal, which is kept until the workflow asks for it. Resolves with how many unfinished ones it reached. An id
   * is taken to be a workflow's: any other unfinished message counts too, and ignores the signal.
   */
  signal<Input>(
    target: SignalTarget,
    signal: SignalDefinition<unknown, Input>,
    ...rest: undefined extends Input ? [payload?: NoInfer<Input>] : [payload: NoInfer<Input>]
  ): Promise<number>;
}

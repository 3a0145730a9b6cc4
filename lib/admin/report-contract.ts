import type { Duration } from '../contracts/duration';
import type { RecurringFilter, RecurringSchedule } from '../contracts/jobs';
import type { MessageFilter } from './message-contract';

/**
 * Counts of unfinished messages. Each message is in exactly one of `due`, `delayed`, `parked` and `inProgress`. The
 * first three of these make up the state New.
 */
export interface Backlog {
  /** Ready for a worker. */
  readonly due: number;
  /** Due in the future: scheduled, snoozed or backing off. */
  readonly delayed: number;
  /** Due, but waiting for their turn in an ordering key. */
  readonly parked: number;
  readonly inProgress: number;
  /** Those of `parked` that wait behind a Failed message, and so for an operator. */
  readonly blocked: number;
  /** Those of `due` that no live worker would take: none has both their stream and their type. */
  readonly unhandled: number;
  /** Those of `due` that wait for a throttle, and not for a worker. */
  readonly throttled: number;
  /** How many milliseconds the oldest of the `throttled` messages has been due, or 0 if there is none. */
  readonly throttledFor: number;
  /** How many milliseconds the oldest of the other `due` messages has waited for a worker, or 0 if there is none. */
  readonly lag: number;
}

/** The unfinished messages of one type in one stream. */
export interface Depth extends Backlog {
  readonly stream: string;
  readonly type: string;
  /** The name of the type's throttle, if a live worker gives it one. */
  readonly throttle?: string;
  /**
   * Those of `parked` that wait behind a due message of their ordering key which no live worker handles, by the type of
   * that message. Absent if there are none, or if this type has no live worker either.
   */
  readonly behindUnhandled?: readonly { readonly type: string; readonly count: number }[];
  /** Whether the stream is paused. */
  readonly paused: boolean;
}

/** Finished messages by state. */
export interface FinishedCounts {
  readonly succeeded: number;
  readonly failed: number;
  readonly cancelled: number;
}

/** All messages that retention has kept, by state. */
export interface Counts extends Backlog, FinishedCounts {
  /** The messages that finished within the overview's `window`. */
  readonly recent: FinishedCounts;
  /** Messages a second that succeeded or failed within the window. */
  readonly throughput: number;
}

/** One stream in the overview. */
export interface StreamOverview extends Counts {
  readonly stream: string;
  readonly paused: boolean;
  /** How many live instances consume it. */
  readonly consumers: number;
  readonly types: readonly (Counts & Pick<Depth, 'type' | 'throttle' | 'behindUnhandled'>)[];
}

/** Every stream that is declared here, holds messages, is paused or has a consumer. */
export interface Overview {
  /** The database's clock. */
  readonly now: Date;
  /** What counts as recent, in milliseconds. */
  readonly window: number;
  readonly totals: Counts;
  readonly streams: readonly StreamOverview[];
}

/** Which time to chart. The last bucket is the one that is still filling. */
export interface HistoryOptions {
  /** How far back. Default: `'1h'`. */
  period?: Duration;
  /**
   * The length of a bucket: at least a second, with at most 1,000 buckets in the period. Default: a sixtieth of the
   * period.
   */
  bucket?: Duration;
  stream?: string;
  type?: string;
}

/** What finished in one stretch of time. */
export interface HistoryBucket extends FinishedCounts {
  readonly start: Date;
  readonly end: Date;
  /**
   * Milliseconds from first due time to finish, or undefined if nothing ran. It is measured on the last 200 messages
   * that each stream ran in the bucket, leaving out workflows.
   */
  readonly averageLag?: number;
  readonly maxLag?: number;
}

/** Failed messages of one type with the same error. */
export interface FailureGroup {
  readonly type: string;
  readonly errorName: string;
  /** If the texts in the group differ, it has `…` in place of each id and number. */
  readonly errorMessage: string;
  /** The whole text of one of the group's errors. */
  readonly example: string;
  /** With `withExamples`: one failure of each tenant in the group, for up to 100 tenants. */
  readonly examples?: readonly { readonly id: string; readonly tenantId?: string; readonly errorMessage: string }[];
  /** Identifies the error in a filter. */
  readonly errorHash: string;
  readonly count: number;
  readonly firstFailedAt: Date;
  readonly lastFailedAt: Date;
  /** Selects the group in `list`, `retry` and `delete`. */
  readonly filter: MessageFilter;
}

/** A worker whose heartbeat is current. `list({ owner: instanceId })` gives the messages that it holds. */
export interface LiveInstance {
  readonly instanceId: string;
  readonly host: string;
  readonly pid: number;
  readonly startedAt: Date;
  readonly seenAt: Date;
  readonly consumers: Readonly<Record<string, { readonly maxConcurrentHandlers: number; readonly prefetch: number }>>;
  /** The types that it has handlers for. */
  readonly types: readonly string[];
  /** The name of the throttle of each type that has one. */
  readonly throttles: Readonly<Record<string, string>>;
  /** Whether the worker is shutting down: it claims nothing more, and waits for its handlers. */
  readonly stopping: boolean;
  /**
   * Whether another live process has the same instance id, so that messages can run twice. Each of the two then shows
   * the messages that either holds.
   */
  readonly sharesId: boolean;
  /** How many messages it holds, running or prefetched. */
  readonly held: number;
  readonly holding: readonly { readonly stream: string; readonly type: string; readonly count: number }[];
}

/** Which schedules to find. They come in the order of their ids. */
export interface ScheduleSearchOptions {
  /** Part of the id, the job or the tenant, in any letter case. */
  text?: string;
  /** How many schedules to skip. Default: 0. */
  offset?: number;
  /** From 1 to 1,000. Default: 50. */
  limit?: number;
}

/** Recurring schedules, for operators. No job's definition is needed. */
export interface AdminSchedules {
  list(filter?: RecurringFilter): Promise<RecurringSchedule[]>;
  /** One page of the schedules that match, and how many do. */
  search(options?: ScheduleSearchOptions): Promise<{ schedules: RecurringSchedule[]; total: number }>;
  /** Resumes at the next occurrence. Resolves with whether the schedule exists. */
  enable(id: string): Promise<boolean>;
  /** Resolves with whether the schedule exists. */
  disable(id: string): Promise<boolean>;
  /** Writes one extra job. Resolves with its id, or undefined if there is no such schedule. */
  run(id: string): Promise<string | undefined>;
}

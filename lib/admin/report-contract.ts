import type { Duration } from '../core/duration';
import type { RecurringFilter, RecurringSchedule } from '../core/job-contract';
import type { MessageFilter } from './message-contract';

/** Unfinished messages. Each is counted once; the first three make up the state New. */
export interface Backlog {
  /** Ready for a worker. */
  readonly due: number;
  /** Due in the future: scheduled, snoozed or backing off. */
  readonly delayed: number;
  /** Due, but waiting for their turn in an ordering key. */
  readonly parked: number;
  readonly inProgress: number;
  /** How many milliseconds ago the oldest of the `due` messages became due, or 0 if there is none. */
  readonly lag: number;
}

/** The unfinished messages of one type in one stream. */
export interface Depth extends Backlog {
  readonly stream: string;
  readonly type: string;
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
  /** Those that finished within the overview's `window`. */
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
  readonly types: readonly (Counts & { readonly type: string })[];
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
  /** A second or more, and at most 1,000 to the period. Default: a sixtieth of the period. */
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
   * that each stream ran in the bucket.
   */
  readonly averageLag?: number;
  readonly maxLag?: number;
}

/** Failed messages of one type with the same error. */
export interface FailureGroup {
  readonly type: string;
  readonly errorName: string;
  readonly errorMessage: string;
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
  /** How many messages it holds, running or prefetched. */
  readonly held: number;
  readonly holding: readonly { readonly stream: string; readonly type: string; readonly count: number }[];
}

/** Recurring schedules, for operators. No job's definition is needed. */
export interface AdminSchedules {
  list(filter?: RecurringFilter): Promise<RecurringSchedule[]>;
  /** Resumes at the next occurrence. Resolves with whether the schedule exists. */
  enable(id: string): Promise<boolean>;
  /** Resolves with whether the schedule exists. */
  disable(id: string): Promise<boolean>;
  /** Writes one extra job. Resolves with its id, or undefined if there is no such schedule. */
  run(id: string): Promise<string | undefined>;
}

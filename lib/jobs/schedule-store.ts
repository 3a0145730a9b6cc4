import type { MisfirePolicy } from '../contracts/jobs';
import type { Session } from '../storage/connection';
import type { NewMessage } from '../storage/records';

/**
 * A schedule to write. It holds all that its jobs need, so that `runRecurringNow` works without the job's definition.
 */
export interface NewSchedule {
  readonly id: string;
  readonly jobType: string;
  readonly stream: string;
  readonly priority: number;
  readonly retry: string | null;
  readonly params: string | null;
  readonly tenantId: string | null;
  readonly cron: string;
  readonly timeZone: string;
  readonly misfire: MisfirePolicy;
  readonly misfireThreshold: number | null;
  readonly skipIfUnfinished: boolean;
  /** Whether the schedule is declared with a job's implementation, and not only stored by `upsertRecurring`. */
  readonly declared: boolean;
  /** Instants are milliseconds since the epoch. */
  readonly nextRunAt: number;
}

export interface StoredSchedule extends NewSchedule {
  readonly enabled: boolean;
  /** Changes with every write. A worker fires the schedule only if the revision is still the one that it read. */
  readonly revision: string;
  readonly lastRunAt: number | null;
  readonly lastJobId: string | null;
}

export interface ScheduleQuery {
  readonly id?: string;
  readonly jobType?: string;
  readonly tenantId?: string;
  readonly after?: string;
  readonly limit?: number;
}

/**
 * Asks for the enabled schedules of these job types that are due. A declared schedule is included only if its id is in
 * `declaredIds`.
 */
export interface DueSchedulesQuery {
  readonly jobTypes: readonly string[];
  readonly declaredIds: readonly string[];
  readonly excludedIds: readonly string[];
  readonly limit: number;
}

export interface DueSchedule extends StoredSchedule {
  readonly lastJobUnfinished: boolean;
  /** The database's clock. */
  readonly now: number;
}

/** What firing a due schedule writes: its jobs, and the time of its next run. */
export interface ScheduleAdvance {
  readonly id: string;
  readonly revision: string;
  readonly nextRunAt: number;
  /** The last of these jobs becomes the schedule's last run. */
  readonly jobs: readonly NewMessage[];
}

/** What callers can do with schedules. `disable`, `enable` and `remove` resolve with whether the schedule exists. */
export interface ScheduleStore {
  /** The database's clock. */
  now(session: Session): Promise<number>;
  /**
   * Inserts a schedule, or updates it without changing whether it is enabled. The stored next run is kept too, unless
   * the cron or the zone changes. With `keepTiming`, the stored cron, zone and next run are all kept. A declared
   * schedule stays declared.
   */
  upsert(session: Session, schedule: NewSchedule, keepTiming: boolean): Promise<void>;
  find(session: Session, id: string): Promise<StoredSchedule | undefined>;
  disable(session: Session, id: string): Promise<boolean>;
  /** `nextRunAt` is used only if the schedule was disabled. */
  enable(session: Session, id: string, nextRunAt: number): Promise<boolean>;
  remove(session: Session, id: string): Promise<boolean>;
  /** Lists schedules in the binary order of their ids. */
  list(session: Session, query: ScheduleQuery): Promise<StoredSchedule[]>;
}

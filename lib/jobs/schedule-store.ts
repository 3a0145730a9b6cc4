import type { MisfirePolicy } from '../contracts/jobs';
import type { Session } from '../storage/connection';
import type { NewMessage } from '../storage/records';

/** A schedule to write. It holds all that its jobs need, so that a host without the definition can run it now. */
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
  readonly declared: boolean;
  /** Instants are milliseconds since the epoch. */
  readonly nextRunAt: number;
}

export interface StoredSchedule extends NewSchedule {
  readonly enabled: boolean;
  /** New at each change; the compare-and-swap tests it. */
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

/** Enabled schedules of these job types that are due. A declared one is included only if its id is given. */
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

/** The longest overdue first. */
export type DueSchedules = readonly DueSchedule[];

export interface ScheduleAdvance {
  readonly id: string;
  readonly revision: string;
  readonly nextRunAt: number;
  /** The last of them becomes the schedule's last run. */
  readonly jobs: readonly NewMessage[];
}

/** Changes to schedules that callers make. Those that name an id resolve with whether it exists. */
export interface ScheduleStore {
  /** The database's clock. */
  now(session: Session): Promise<number>;
  /**
   * Inserts a schedule, or updates it while keeping whether it is enabled. The stored next run is kept too, unless the
   * cron or zone changes; with `keepTiming` those three always are. A declared schedule stays declared.
   */
  upsert(session: Session, schedule: NewSchedule, keepTiming: boolean): Promise<void>;
  find(session: Session, id: string): Promise<StoredSchedule | undefined>;
  disable(session: Session, id: string): Promise<boolean>;
  /** `nextRunAt` is used only if the schedule was disabled. */
  enable(session: Session, id: string, nextRunAt: number): Promise<boolean>;
  remove(session: Session, id: string): Promise<boolean>;
  /** In the binary order of their ids. */
  list(session: Session, query: ScheduleQuery): Promise<StoredSchedule[]>;
}

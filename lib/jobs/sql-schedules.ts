import { randomUUID } from 'node:crypto';
import { MessagingError } from '../contracts/errors';
import type { RecurringSchedule } from '../contracts/jobs';
import { readClock } from '../storage/clock';
import { atomically, type Connection, type Connections, type Session } from '../storage/connection';
import { allOf, selectList, type Sql } from '../storage/sql';
import type { RowOf } from '../storage/tables';
import { writeRows } from '../storage/write-rows';
import { remove, update, type Write } from '../storage/writes';
import { parseJson } from '../support/json';
import { requireSameTenant, upsertedTiming } from './schedule-rules';
import type { NewSchedule, ScheduleQuery, ScheduleStore, StoredSchedule } from './schedule-store';

const MAX_TRIES = 10;

/** The SQL for each field of a schedule, where the table `schedule` has the alias `t`. */
export function scheduleColumns(sql: Sql): Record<keyof StoredSchedule, string> {
  return {
    id: 't.id',
    revision: 't.revision',
    jobType: 't.job_type',
    stream: 't.stream',
    priority: 't.priority',
    retry: sql.json('t.retry'),
    params: sql.json('t.params'),
    tenantId: 't.tenant_id',
    cron: 't.cron',
    timeZone: 't.time_zone',
    misfire: 't.misfire',
    misfireThreshold: 'CAST(t.misfire_threshold_ms AS float)',
    skipIfUnfinished: 't.skip_if_unfinished',
    declared: 't.declared',
    enabled: 't.enabled',
    nextRunAt: sql.millis('t.next_run_at'),
    lastRunAt: sql.millis('t.last_run_at'),
    lastJobId: 't.last_job_id',
  };
}

/** Updates a schedule and gives it a new revision, so that a worker that has read the old revision does not fire it. */
export function revise(row: RowOf<'schedule'>): Write {
  return update('schedule', { ...row, revision: randomUUID() });
}

/** The `ScheduleStore` for every database. */
export class SqlSchedules implements ScheduleStore {
  constructor(private readonly connections: Connections) {}

  now(session: Session): Promise<number> {
    return readClock(this.connections.in(session));
  }

  async upsert(session: Session, schedule: NewSchedule, keepTiming: boolean): Promise<void> {
    // Another caller may remove the schedule between the insert that finds it and the update, so the two are tried in a
    // loop.
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      const row = { ...toRow(schedule), revision: randomUUID() };
      if (await this.connections.in(session).insertIfAbsent('schedule', row)) return;
      const isUpdated = await this.change(session, schedule.id, (stored) => {
        requireSameTenant(stored, schedule);
        const timing = upsertedTiming(stored, schedule, keepTiming);
        return revise(toRow({ ...schedule, ...timing, declared: stored.declared || schedule.declared }));
      });
      if (isUpdated) return;
    }
    throw new MessagingError(`Could not store the schedule '${schedule.id}': others keep removing it.`);
  }

  disable(session: Session, id: string): Promise<boolean> {
    return this.change(session, id, () => revise({ id, enabled: false }));
  }

  enable(session: Session, id: string, nextRunAt: number): Promise<boolean> {
    return this.change(session, id, (stored) => {
      const moves = !stored.enabled && nextRunAt > stored.nextRunAt;
      return revise({ id, enabled: true, ...(moves && { next_run_at: nextRunAt }) });
    });
  }

  remove(session: Session, id: string): Promise<boolean> {
    return this.change(session, id, () => remove('schedule', { id }));
  }

  async find(session: Session, id: string): Promise<StoredSchedule | undefined> {
    const [seen] = await this.list(session, { id });
    // A locking read can find a schedule that is newer than the snapshot of the caller's transaction.
    return seen ?? (session === 'autocommit' ? undefined : lockSchedule(this.connections.in(session), id));
  }

  list(session: Session, { id, jobType, tenantId, after, limit }: ScheduleQuery): Promise<StoredSchedule[]> {
    return this.connections.in(session).select((sql) => {
      const table = id === undefined ? sql.scan('schedule', 't') : sql.lookup('schedule', 't');
      const conditions = allOf([
        id !== undefined && `t.id = ${sql.value('name', id)}`,
        jobType !== undefined && sql.equals('t.job_type', jobType),
        tenantId !== undefined && sql.equals('t.tenant_id', tenantId),
        after !== undefined && `t.id > ${sql.value('name', after)}`,
      ]);
      return `SELECT ${selectList(scheduleColumns(sql))} FROM ${table} WHERE ${conditions}
        ORDER BY t.id ${limit === undefined ? '' : sql.first(limit)}`;
    });
  }

  private change(session: Session, id: string, decide: (stored: StoredSchedule) => Write): Promise<boolean> {
    return atomically(this.connections, session, async (connection) => {
      const stored = await lockSchedule(connection, id);
      if (stored) await writeRows(connection, [decide(stored)]);
      return stored !== undefined;
    });
  }
}

async function lockSchedule(connection: Connection, id: string): Promise<StoredSchedule | undefined> {
  const [stored] = await connection.lock<StoredSchedule>((sql) => ({
    table: 'schedule',
    rows: [id],
    columns: scheduleColumns(sql),
    ifLocked: 'wait',
  }));
  return stored;
}

function toRow(schedule: NewSchedule): RowOf<'schedule'> {
  return {
    id: schedule.id,
    job_type: schedule.jobType,
    stream: schedule.stream,
    priority: schedule.priority,
    retry: schedule.retry,
    params: schedule.params,
    tenant_id: schedule.tenantId,
    cron: schedule.cron,
    time_zone: schedule.timeZone,
    misfire: schedule.misfire,
    misfire_threshold_ms: schedule.misfireThreshold,
    skip_if_unfinished: schedule.skipIfUnfinished,
    declared: schedule.declared,
    next_run_at: schedule.nextRunAt,
  };
}

export function toRecurringSchedule(stored: StoredSchedule): RecurringSchedule {
  return {
    id: stored.id,
    jobType: stored.jobType,
    stream: stored.stream,
    cron: stored.cron,
    timeZone: stored.timeZone,
    misfire: stored.misfire,
    skipIfUnfinished: stored.skipIfUnfinished,
    enabled: stored.enabled,
    declared: stored.declared,
    tenantId: stored.tenantId ?? undefined,
    params: parseJson(stored.params),
    nextRunAt: new Date(stored.nextRunAt),
    lastRunAt: stored.lastRunAt === null ? undefined : new Date(stored.lastRunAt),
    lastJobId: stored.lastJobId ?? undefined,
  };
}

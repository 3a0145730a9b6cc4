import type {
  DueSchedule,
  DueSchedules,
  DueSchedulesQuery,
  NewSchedule,
  ScheduleAdvance,
  ScheduleQuery,
  ScheduleStore,
  StoredSchedule,
} from '../../storage/schedule-store';
import type { Session } from '../../storage/store';
import type { Database, Query } from './database';
import { toStatements, writeMessages } from './enqueue';
import { instant, millis } from './instants';

const COLUMNS = `s.id, s.revision, s.job_type AS "jobType", s.stream, s.priority, s.retry::text, s.params::text,
  s.tenant_id AS "tenantId", s.cron, s.time_zone AS "timeZone", s.misfire,
  s.misfire_threshold_ms::float8 AS "misfireThreshold", s.skip_if_unfinished AS "skipIfUnfinished", s.declared,
  s.enabled, ${millis('s.next_run_at')} AS "nextRunAt", ${millis('s.last_run_at')} AS "lastRunAt",
  s.last_job_id AS "lastJobId"`;

export class PostgresSchedules implements ScheduleStore {
  private readonly table: string;

  constructor(private readonly db: Database) {
    this.table = `${db.schema}.schedule`;
  }

  async now(session: Session): Promise<number> {
    const [row] = await this.db.in(session)<{ now: number }>(`SELECT ${millis(`${this.db.schema}.now()`)} AS now`);
    return row!.now;
  }

  async upsert(session: Session, schedule: NewSchedule, keepTiming: boolean): Promise<void> {
    await this.db.in(session)(
      `INSERT INTO ${this.table} AS s (id, revision, job_type, stream, priority, retry, params, tenant_id, cron,
         time_zone, misfire, misfire_threshold_ms, skip_if_unfinished, declared, next_run_at)
       VALUES ($1, gen_random_uuid(), $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
       ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, job_type = $2, stream = $3, priority = $4,
         retry = $5, params = $6, tenant_id = $7, misfire = $10, misfire_threshold_ms = $11, skip_if_unfinished = $12,
         declared = s.declared OR $13,
         cron = CASE WHEN $15 THEN s.cron ELSE $8 END,
         time_zone = CASE WHEN $15 THEN s.time_zone ELSE $9 END,
         next_run_at = CASE WHEN $15 OR (s.cron, s.time_zone) = ($8, $9) OR $14 <= s.last_run_at
           THEN s.next_run_at ELSE $14 END`,
      [
        schedule.id,
        schedule.jobType,
        schedule.stream,
        schedule.priority,
        schedule.retry,
        schedule.params,
        schedule.tenantId,
        schedule.cron,
        schedule.timeZone,
        schedule.misfire,
        schedule.misfireThreshold,
        schedule.skipIfUnfinished,
        schedule.declared,
        instant(schedule.nextRunAt),
        keepTiming,
      ],
    );
  }

  disable(session: Session, id: string): Promise<boolean> {
    return this.change(session, `UPDATE ${this.table} SET enabled = false, revision = gen_random_uuid()`, [id]);
  }

  enable(session: Session, id: string, nextRunAt: number): Promise<boolean> {
    const sql = `UPDATE ${this.table} SET enabled = true, revision = gen_random_uuid(),
      next_run_at = CASE WHEN enabled THEN next_run_at ELSE greatest(next_run_at, $2) END`;
    return this.change(session, sql, [id, instant(nextRunAt)]);
  }

  remove(session: Session, id: string): Promise<boolean> {
    return this.change(session, `DELETE FROM ${this.table}`, [id]);
  }

  list(session: Session, { id, jobType, tenantId, after, limit }: ScheduleQuery): Promise<StoredSchedule[]> {
    return this.db.in(session)(
      `SELECT ${COLUMNS} FROM ${this.table} s
       WHERE ($1::text IS NULL OR s.id = $1) AND ($2::text IS NULL OR s.job_type = $2)
         AND ($3::text IS NULL OR s.tenant_id = $3) AND ($4::text IS NULL OR s.id > $4)
       ORDER BY s.id LIMIT $5`,
      [id, jobType, tenantId, after, limit],
    );
  }

  private async change(session: Session, statement: string, parameters: unknown[]): Promise<boolean> {
    return (await this.db.in(session)(`${statement} WHERE id = $1 RETURNING 1`, parameters)).length > 0;
  }
}

export function dueSchedules({ schema }: Database, query: Query, due: DueSchedulesQuery): Promise<DueSchedules> {
  return query<DueSchedule>(
    `SELECT ${COLUMNS}, ${millis('s.now')} AS now,
       (SELECT count(*) > 0 FROM ${schema}.pending p WHERE p.id = s.last_job_id) AS "lastJobUnfinished"
     FROM ${schema}.due_schedules($1, $2, $3, $4) d, LATERAL (SELECT (d.schedule).*, d.now) s
     ORDER BY s.next_run_at`,
    [due.jobTypes, due.declaredIds, due.excludedIds, due.limit],
  );
}

/** Runs inside a transaction, so that the compare-and-swap and the jobs commit together. */
export async function advanceSchedules(
  db: Database,
  query: Query,
  advances: readonly ScheduleAdvance[],
): Promise<string[]> {
  const rows = await query<{ id: string }>(
    `WITH won AS (
       SELECT a.* FROM unnest($1::text[], $2::uuid[], $3::timestamptz[], $4::timestamptz[], $5::uuid[])
         a(id, revision, next_run_at, last_run_at, last_job_id)
       JOIN ${db.schema}.schedule s ON s.id = a.id AND s.revision = a.revision FOR UPDATE OF s SKIP LOCKED
     )
     UPDATE ${db.schema}.schedule s SET revision = gen_random_uuid(), next_run_at = won.next_run_at,
       last_run_at = coalesce(won.last_run_at, s.last_run_at), last_job_id = coalesce(won.last_job_id, s.last_job_id)
     FROM won WHERE s.id = won.id RETURNING s.id`,
    [
      advances.map(({ id }) => id),
      advances.map(({ revision }) => revision),
      advances.map(({ nextRunAt }) => instant(nextRunAt)),
      advances.map(({ jobs }) => jobs.at(-1)?.availableAt ?? null),
      advances.map(({ jobs }) => jobs.at(-1)?.id ?? null),
    ],
  );
  const won = new Set(rows.map(({ id }) => id));
  await writeMessages(db, query, toStatements(advances.flatMap(({ id, jobs }) => (won.has(id) ? jobs : []))));
  return [...won];
}

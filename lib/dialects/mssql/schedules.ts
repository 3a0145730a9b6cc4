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
import { LIMITS } from '../../core/limits';
import type { Database, Parameters, Query } from './database';
import { toStatements, writeMessages } from './enqueue';
import { lockName, waitForLock } from './locks';
import { MAX_TABLE_ROWS, namesOf, tableOf } from './rows';
import { asInstant, declareNow, ID, instant, LABEL, millis, NEW_TOKEN, same, slices, TAKE, UNLOCKED } from './sql';

const COLUMNS = `s.id, s.revision, s.job_type AS jobType, s.stream, s.priority, s.retry, s.params, s.tenant_id AS tenantId,
  s.cron, s.time_zone AS timeZone, s.misfire, CAST(s.misfire_threshold_ms AS float) AS misfireThreshold,
  s.skip_if_unfinished AS skipIfUnfinished, s.declared, s.enabled, ${millis('s.next_run_at')} AS nextRunAt,
  ${millis('s.last_run_at')} AS lastRunAt, s.last_job_id AS lastJobId`;

const NEXT = asInstant('@nextRunAt');

export class MssqlSchedules implements ScheduleStore {
  private readonly table: string;

  constructor(private readonly db: Database) {
    this.table = `${db.schema}.schedule`;
  }

  async now(session: Session): Promise<number> {
    const [row] = await this.db.in(session)<{ now: number }>(
      `${declareNow(this.db.schema)} SELECT ${millis('@now')} AS now;`,
    );
    return row!.now;
  }

  async upsert(session: Session, schedule: NewSchedule, keepTiming: boolean): Promise<void> {
    await this.db.in(session)(
      `DECLARE @status int;
       ${waitForLock('@lock')}
       UPDATE s SET revision = ${NEW_TOKEN}, job_type = @jobType, stream = @stream, priority = @priority, retry = @retry,
         params = @params, tenant_id = @tenantId, misfire = @misfire, misfire_threshold_ms = CAST(@misfireThreshold AS bigint),
         skip_if_unfinished = @skipIfUnfinished, declared = CASE WHEN @declared = 1 THEN @declared ELSE s.declared END,
         cron = CASE WHEN @keepTiming = 1 THEN s.cron ELSE @cron END,
         time_zone = CASE WHEN @keepTiming = 1 THEN s.time_zone ELSE @timeZone END,
         next_run_at = CASE WHEN @keepTiming = 1 OR (s.cron = @cron AND s.time_zone = @timeZone) OR ${NEXT} <= s.last_run_at
           THEN s.next_run_at ELSE ${NEXT} END
       FROM ${this.table} s WITH (ROWLOCK, FORCESEEK) WHERE s.id = @id;
       IF @@ROWCOUNT = 0
         INSERT INTO ${this.table} (id, revision, job_type, stream, priority, retry, params, tenant_id, cron, time_zone,
           misfire, misfire_threshold_ms, skip_if_unfinished, declared, next_run_at)
         VALUES (@id, ${NEW_TOKEN}, @jobType, @stream, @priority, @retry, @params, @tenantId, @cron, @timeZone,
           @misfire, CAST(@misfireThreshold AS bigint), @skipIfUnfinished, @declared, ${NEXT});`,
      {
        ...schedule,
        nextRunAt: instant(schedule.nextRunAt),
        keepTiming,
        lock: lockName(this.db.schemaName, schedule.id),
      },
    );
  }

  disable(session: Session, id: string): Promise<boolean> {
    return this.change(session, `UPDATE s SET enabled = 0, revision = ${NEW_TOKEN}`, { id });
  }

  enable(session: Session, id: string, nextRunAt: number): Promise<boolean> {
    const sql = `UPDATE s SET enabled = 1, revision = ${NEW_TOKEN},
      next_run_at = CASE WHEN s.enabled = 1 OR s.next_run_at > ${NEXT} THEN s.next_run_at ELSE ${NEXT} END`;
    return this.change(session, sql, { id, nextRunAt: instant(nextRunAt) });
  }

  remove(session: Session, id: string): Promise<boolean> {
    return this.change(session, 'DELETE s', { id });
  }

  list(session: Session, { id, jobType, tenantId, after, limit }: ScheduleQuery): Promise<StoredSchedule[]> {
    const conditions = [
      id !== undefined && 's.id = @id',
      jobType !== undefined && 's.job_type = @jobType',
      tenantId !== undefined && same('s.tenant_id', '@tenantId'),
      after !== undefined && 's.id > @after',
    ];
    return this.db.in(session)(
      `SELECT TOP (@limit) ${COLUMNS} FROM ${this.table} s
       WHERE ${conditions.filter(Boolean).join(' AND ') || '1 = 1'} ORDER BY s.id;`,
      { id, jobType, tenantId, after, limit: Math.min(limit ?? Infinity, LIMITS.int32) },
    );
  }

  private async change(session: Session, statement: string, parameters: Parameters): Promise<boolean> {
    const [row] = await this.db.in(session)<{ changed: number }>(
      `${statement} FROM ${this.table} s WITH (ROWLOCK, FORCESEEK) WHERE s.id = @id; SELECT @@ROWCOUNT AS changed;`,
      parameters,
    );
    return row!.changed > 0;
  }
}

export function dueSchedules({ schema }: Database, query: Query, due: DueSchedulesQuery): Promise<DueSchedules> {
  const lists = [
    namesOf('types', due.jobTypes),
    namesOf('declared', due.declaredIds),
    namesOf('excluded', due.excludedIds),
  ];
  // A job that is being settled is locked, and is unfinished until its outcome can be read.
  return query<DueSchedule>(
    `${declareNow(schema)} ${lists.map(({ sql }) => sql).join('\n')}
     SELECT TOP (@limit) ${COLUMNS}, ${millis('@now')} AS now,
       CAST(CASE WHEN EXISTS (SELECT 1 FROM ${schema}.body b WITH (READUNCOMMITTED) WHERE b.id = s.last_job_id)
         AND NOT EXISTS (SELECT 1 FROM ${schema}.outcome o WITH (${UNLOCKED}) WHERE o.id = s.last_job_id)
         THEN 1 ELSE 0 END AS bit) AS lastJobUnfinished
     FROM @types t CROSS APPLY (
       SELECT TOP (@limit) d.* FROM ${schema}.schedule d WITH (${UNLOCKED})
       WHERE d.job_type = t.name AND d.enabled = 1 AND d.next_run_at <= @now
         AND (d.declared = 0 OR d.id IN (SELECT name FROM @declared)) AND d.id NOT IN (SELECT name FROM @excluded)
       ORDER BY d.next_run_at) s
     ORDER BY s.next_run_at;`,
    Object.assign({ limit: due.limit }, ...lists.map(({ parameters }) => parameters)),
  );
}

/** Runs inside a transaction, so that the compare-and-swap and the jobs commit together. */
export async function advanceSchedules(
  db: Database,
  query: Query,
  advances: readonly ScheduleAdvance[],
): Promise<string[]> {
  const won = new Set<string>();
  for (const slice of slices(advances, MAX_TABLE_ROWS)) {
    const { sql, parameters } = tableOf(
      'a',
      { id: LABEL, revision: ID, nextRunAt: 'nvarchar(30)', lastRunAt: 'nvarchar(30)', lastJobId: ID },
      slice.map(({ id, revision, nextRunAt, jobs }) => {
        const { availableAt, id: lastJobId } = jobs.at(-1) ?? {};
        return {
          id,
          revision,
          nextRunAt: instant(nextRunAt),
          lastRunAt: availableAt && instant(availableAt),
          lastJobId,
        };
      }),
    );
    const rows = await query<{ id: string }>(
      `${sql}
       DECLARE @revision char(36) = ${NEW_TOKEN};
       UPDATE s SET revision = @revision FROM ${db.schema}.schedule s WITH (${TAKE}, FORCESEEK)
       WHERE EXISTS (SELECT 1 FROM @a a WHERE a.id = s.id AND a.revision = s.revision);
       UPDATE s SET next_run_at = ${asInstant('a.nextRunAt')}, last_job_id = COALESCE(a.lastJobId, s.last_job_id),
         last_run_at = COALESCE(${asInstant('a.lastRunAt')}, s.last_run_at)
       FROM @a a JOIN ${db.schema}.schedule s WITH (${TAKE}, FORCESEEK) ON s.id = a.id WHERE s.revision = @revision;
       SELECT s.id FROM @a a JOIN ${db.schema}.schedule s WITH (${UNLOCKED}, FORCESEEK) ON s.id = a.id
       WHERE s.revision = @revision ORDER BY a.n;`,
      parameters,
    );
    for (const { id } of rows) won.add(id);
  }
  await writeMessages(db, query, toStatements(advances.flatMap(({ id, jobs }) => (won.has(id) ? jobs : []))));
  return [...won];
}

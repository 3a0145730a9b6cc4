import type { Connection } from '../storage/connection';
import { flag, selectList } from '../storage/sql';
import { writeRows } from '../storage/write-rows';
import { writeMessages } from '../storage/write-messages';
import type { DueSchedule, DueSchedulesQuery, ScheduleAdvance } from './schedule-store';
import { revise, scheduleColumns } from './sql-schedules';

/**
 * Reads the due schedules, the one that has been due longest first. One statement reads both a schedule and the state
 * of its last job, so a job that another worker has just written is never missed.
 */
export async function dueSchedules(connection: Connection, query: DueSchedulesQuery): Promise<readonly DueSchedule[]> {
  const rows = await connection.select<DueSchedule>((sql) => {
    const due = sql.forEach(
      'name',
      query.jobTypes,
      (type) => `SELECT s.* FROM ${sql.lookup('schedule', 's', 'background')}
        WHERE s.job_type = ${type} AND s.enabled = '1' AND s.next_run_at <= ${sql.now}
          AND (s.declared = '0' OR ${sql.among('s.id', 'name', query.declaredIds)})
          AND NOT (${sql.among('s.id', 'name', query.excludedIds)})
        ORDER BY s.next_run_at ${sql.first(query.limit)}`,
    );
    // A job that is being settled is locked. It counts as unfinished until its outcome can be read.
    const outcome = `SELECT o.id FROM ${sql.lookup('outcome', 'o', 'background')} WHERE o.id = t.last_job_id`;
    const lastJobUnfinished = flag(`${sql.mayBePending('t.last_job_id')} AND (${outcome}) IS NULL`);
    return `WITH earliest AS (SELECT * FROM (${due}) due_schedules ORDER BY next_run_at ${sql.first(query.limit)})
      SELECT ${selectList({ ...scheduleColumns(sql), lastJobUnfinished, now: sql.millis(sql.now) })}
      FROM earliest t ORDER BY t.next_run_at`;
  });
  return rows.map((row) => ({ ...row, lastJobUnfinished: Boolean(row.lastJobUnfinished) }));
}

/**
 * For each schedule that is unlocked and still has the revision that was read, stores its next run and writes its jobs.
 * Resolves with the ids of those schedules. It must be called in a transaction, so that the compare-and-swap and the
 * jobs commit together.
 */
export async function advanceSchedules(
  connection: Connection,
  advances: readonly ScheduleAdvance[],
): Promise<string[]> {
  const locked = await connection.lock<{ id: string; revision: string }>(() => ({
    table: 'schedule',
    rows: advances.map(({ id }) => id),
    columns: { id: 't.id', revision: 't.revision' },
    ifLocked: 'skip',
  }));
  const revisions = new Map(locked.map(({ id, revision }) => [id, revision]));
  const won = advances.filter(({ id, revision }) => revisions.get(id) === revision);
  const moves = won.map(({ id, nextRunAt, jobs }) => {
    const last = jobs.at(-1);
    const lastRun = last && { last_job_id: last.id, last_run_at: Date.parse(last.availableAt!) };
    return revise({ id, next_run_at: nextRunAt, ...lastRun });
  });
  await writeRows(connection, moves);
  await writeMessages(
    connection,
    won.flatMap(({ jobs }) => jobs),
  );
  return won.map(({ id }) => id);
}

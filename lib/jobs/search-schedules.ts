import type { Connection } from '../storage/connection';
import { contains, COUNT, selectList, type Sql } from '../storage/sql';
import type { StoredSchedule } from './schedule-store';
import { scheduleColumns } from './sql-schedules';

export interface ScheduleSearch {
  /** Part of the id, the job or the tenant, in any letter case. */
  readonly text?: string;
  readonly offset: number;
  readonly limit: number;
}

export async function searchSchedules(
  connection: Connection,
  { text, offset, limit }: ScheduleSearch,
): Promise<{ rows: StoredSchedule[]; total: number }> {
  const matching = (sql: Sql): string => {
    // In these columns PostgreSQL lowers only ASCII letters, so the text is also tried exactly as it was given.
    const tests = (column: string): string[] =>
      text ? [contains(sql, column, text), contains(sql, sql.lower(column), text.toLowerCase())] : [];
    const any = ['t.id', 't.job_type', 't.tenant_id'].flatMap(tests).join(' OR ');
    return `FROM ${sql.scan('schedule', 't')} WHERE ${any || '1 = 1'}`;
  };
  const rows = await connection.select<StoredSchedule>(
    (sql) => `SELECT ${selectList(scheduleColumns(sql))} ${matching(sql)} ORDER BY t.id ${sql.first(limit, offset)}`,
  );
  const [count] = await connection.select<{ n: number }>((sql) => `SELECT ${COUNT} AS n ${matching(sql)}`);
  return { rows, total: count!.n };
}

import { requireSameTenant } from '../messaging/test-seam';
import type { NewSchedule, ScheduleQuery, ScheduleStore, StoredSchedule } from '../messaging/test-seam';

/** The schedules of a recorder. None ever fires. */
export class MemorySchedules implements ScheduleStore {
  readonly rows = new Map<string, StoredSchedule>();

  async now(): Promise<number> {
    return Date.now();
  }

  async upsert(_session: unknown, schedule: NewSchedule): Promise<void> {
    const stored = this.rows.get(schedule.id);
    if (stored) requireSameTenant(stored, schedule);
    const enabled = stored?.enabled ?? true;
    this.rows.set(schedule.id, { ...schedule, enabled, revision: '', lastRunAt: null, lastJobId: null });
  }

  async find(_session: unknown, id: string): Promise<StoredSchedule | undefined> {
    return this.rows.get(id);
  }

  async disable(_session: unknown, id: string): Promise<boolean> {
    return this.change(id, { enabled: false });
  }

  async enable(_session: unknown, id: string, nextRunAt: number): Promise<boolean> {
    return this.change(id, { enabled: true, nextRunAt });
  }

  async remove(_session: unknown, id: string): Promise<boolean> {
    return this.rows.delete(id);
  }

  async list(_session: unknown, { after, limit, ...fields }: ScheduleQuery): Promise<StoredSchedule[]> {
    const wanted = Object.entries(fields).filter(([, value]) => value !== undefined);
    return [...this.rows.values()]
      .filter((row) => wanted.every(([field, value]) => row[field as keyof typeof fields] === value))
      .filter(({ id }) => after === undefined || id > after)
      .sort((a, b) => (a.id < b.id ? -1 : 1))
      .slice(0, limit);
  }

  private change(id: string, fields: Partial<StoredSchedule>): boolean {
    const row = this.rows.get(id);
    if (row) this.rows.set(id, { ...row, ...fields });
    return row !== undefined;
  }
}

import type { JobDefinition } from '../contracts/definition';
import { ValidationError } from '../contracts/errors';
import type {
  IJobScheduler,
  RecurrenceOptions,
  RecurringFilter,
  RecurringSchedule,
  ScheduleItem,
  ScheduleOptions,
} from '../contracts/jobs';
import { LIMITS } from '../contracts/limits';
import type { CancelResult } from '../contracts/message';
import { cancelMessage } from '../enqueue/cancel';
import { requireKind } from '../enqueue/envelope';
import { requireOwnName, writeMessages } from '../enqueue/queue';
import type { Writer } from '../enqueue/writer';
import { identifier } from '../support/fields';
import { integer, optionsObject, parseOrThrow } from '../support/parse';
import type { Scope } from '../support/scope';
import { checkRecurrence, nextRun, occurrenceJob, recurrenceOptions, scheduleId, toSchedule } from './recurrence';
import type { ScheduleStore } from './schedule-store';
import { buildJob } from './build-job';
import { SqlSchedules, toRecurringSchedule } from './sql-schedules';

const recurringFilter = optionsObject({
  jobType: scheduleId.optional(),
  tenantId: identifier.optional(),
  after: scheduleId.optional(),
  limit: integer(1, LIMITS.int32).optional(),
});

/** Schedules jobs and changes recurring schedules, all through one writer and so in that writer's transaction. */
export class ScopedScheduler implements IJobScheduler {
  constructor(
    protected readonly writer: Writer,
    protected readonly inherited?: Scope,
    private readonly schedules: ScheduleStore = new SqlSchedules(writer.outbox.store.connections),
  ) {}

  async schedule(job: JobDefinition, params?: unknown, options?: unknown): Promise<string> {
    const { writer, inherited } = this;
    requireKind(job, 'job', 'schedule');
    requireOwnName(writer.outbox, 'schedule', job);
    const message = buildJob(job, params, options as ScheduleOptions | undefined, writer.outbox.settings, inherited);
    return (await writeMessages(writer, [message]))[0]!;
  }

  async scheduleMany(job: JobDefinition, items: readonly ScheduleItem<unknown>[]): Promise<string[]> {
    const { writer, inherited } = this;
    requireKind(job, 'job', 'scheduleMany');
    requireOwnName(writer.outbox, 'schedule', job);
    if (!Array.isArray(items)) throw new ValidationError('scheduleMany takes an array of { params, ...options }.');
    const messages = Array.from(items, async (item: ScheduleItem<unknown>, index) => {
      const subject = `Cannot schedule item ${index} of '${job.name}'`;
      if (typeof item !== 'object' || item === null) {
        throw new ValidationError(`${subject}: each item must be { params, ...options }`);
      }
      const { params, ...options } = item;
      return buildJob(job, params, options, writer.outbox.settings, inherited, subject);
    });
    return writeMessages(writer, messages);
  }

  cancel(id: string): Promise<CancelResult> {
    return cancelMessage(this.writer, id);
  }

  async upsertRecurring(job: JobDefinition, options: RecurrenceOptions): Promise<void> {
    requireKind(job, 'job', 'upsertRecurring');
    const recurrence = checkRecurrence(recurrenceOptions, job, options, ValidationError);
    const checked = toSchedule(job, recurrence, false, this.writer.outbox.settings, this.inherited?.tenantId);
    checked.catch(() => undefined);
    await this.writer.write(async (session) => {
      const schedule = await checked;
      const nextRunAt = nextRun(schedule, await this.schedules.now(session));
      await this.schedules.upsert(session, { ...schedule, nextRunAt }, false);
    });
  }

  async disableRecurring(id: string): Promise<boolean> {
    checkId(id);
    return this.writer.write((session) => this.schedules.disable(session, id));
  }

  async enableRecurring(id: string): Promise<boolean> {
    checkId(id);
    return this.writer.write(async (session) => {
      const stored = await this.schedules.find(session, id);
      if (!stored) return false;
      return this.schedules.enable(session, id, nextRun(stored, await this.schedules.now(session)));
    });
  }

  async removeRecurring(id: string): Promise<boolean> {
    checkId(id);
    return this.writer.write((session) => this.schedules.remove(session, id));
  }

  async runRecurringNow(id: string): Promise<string | undefined> {
    checkId(id);
    return this.writer.write(async (session, notifications) => {
      const stored = await this.schedules.find(session, id);
      if (!stored) return undefined;
      notifications.add(stored.stream);
      return (await this.writer.outbox.store.enqueue(session, [occurrenceJob(stored)]))[0];
    });
  }

  async listRecurring(filter: RecurringFilter = {}): Promise<RecurringSchedule[]> {
    const query = parseOrThrow(recurringFilter, filter, 'Bad filter of schedules', ValidationError);
    return (await this.writer.write((session) => this.schedules.list(session, query))).map(toRecurringSchedule);
  }
}

function checkId(id: string): void {
  parseOrThrow(scheduleId, id, 'The id of a schedule', ValidationError);
}

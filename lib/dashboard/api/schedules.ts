import { z } from 'zod';
import { nextOccurrences, type Admin, type LiveInstance, type RecurringSchedule } from '../../index';
import { HttpError } from '../http';
import { PAGE_SIZE, type ScheduleActions, type ScheduleAnswers, type ShownSchedule } from '../protocol';
import type { Redactor } from '../redactor';
import { byId, text, type Endpoints, type Input } from './input';

/** Workers look for due schedules only every `pollInterval`, so a schedule may be a little late with nothing wrong. */
const OVERDUE_AFTER_MS = 60_000;

const pageInput = z.object({ cursor: text, text, offset: z.coerce.number().optional() });

export function scheduleQueries(admin: Admin, redactor: Redactor): Endpoints<ScheduleAnswers> {
  return {
    async schedules(input) {
      const { cursor, ...search } = pageInput.parse(input);
      const limit = PAGE_SIZE + 1;
      const { schedules: found, total } =
        cursor === undefined
          ? await admin.schedules.search({ ...search, limit })
          : { schedules: await admin.schedules.list({ after: cursor, limit }), total: undefined };
      const workers = await admin.instances();
      const schedules = await Promise.all(
        found.slice(0, PAGE_SIZE).map(async (schedule) => ({
          ...schedule,
          params: await redactor.params(schedule.params, schedule.jobType, schedule.tenantId),
          ...upcomingRuns(schedule, workers),
        })),
      );
      return { schedules, total, nextCursor: found.length > PAGE_SIZE ? schedules.at(-1)!.id : undefined };
    },
  };
}

export function scheduleActions({ schedules }: Admin): Endpoints<ScheduleActions> {
  const endpoint =
    <T>(change: (id: string) => Promise<T | false | undefined>) =>
    async (input: Input): Promise<T> => {
      const result = await change(byId.parse(input).id);
      if (!result) throw new HttpError(404, 'The schedule no longer exists.');
      return result;
    };
  return {
    enableSchedule: endpoint<true>((id) => schedules.enable(id)),
    disableSchedule: endpoint<true>((id) => schedules.disable(id)),
    runSchedule: endpoint((id) => schedules.run(id)),
  };
}

function upcomingRuns(
  schedule: RecurringSchedule,
  workers: LiveInstance[],
): Pick<ShownSchedule, 'laterRuns' | 'problem'> {
  const { enabled, cron, timeZone, nextRunAt } = schedule;
  try {
    const laterRuns = nextOccurrences(cron, { timeZone, after: nextRunAt, count: 2 });
    if (!enabled) return { laterRuns: [] };
    if (Date.now() - nextRunAt.getTime() < OVERDUE_AFTER_MS) return { laterRuns };
    return { laterRuns: [], problem: { kind: 'overdue', reason: whyOverdue(schedule, workers) } };
  } catch (error) {
    return { laterRuns: [], problem: { kind: 'unreadable', reason: (error as Error).message } };
  }
}

function whyOverdue({ jobType, declared }: RecurringSchedule, workers: LiveInstance[]): string {
  if (!workers.some(({ types }) => types.includes(jobType))) return `No live worker has the job ${jobType}.`;
  const cause = declared ? 'Its declaration may have left the code.' : 'An open transaction may be holding it.';
  return `Workers have its job, but none has fired it. ${cause} See their logs.`;
}

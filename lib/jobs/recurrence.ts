import { z } from 'zod';
import type { JobDefinition } from '../contracts/definition';
import { LIMITS } from '../contracts/limits';
import { bareMessage, type EnvelopeRules } from '../enqueue/envelope';
import type { NewMessage } from '../storage/records';
import { duration } from '../support/duration';
import { identifier, name } from '../support/fields';
import { optionsObject, parseOrThrow } from '../support/parse';
import { checkCron, nextOccurrences } from './cron';
import type { NewSchedule } from './schedule-store';
import { buildJob } from './build-job';

export const scheduleId = name(LIMITS.identifier);

export const recurrenceOptions = optionsObject({
  cron: z.unknown(),
  timeZone: z.unknown().optional(),
  id: scheduleId.optional(),
  misfire: z.enum(['runOnce', 'skip']).default('runOnce'),
  misfireThreshold: duration().optional(),
  skipIfUnfinished: z.boolean().default(false),
  tenantId: identifier.optional(),
  params: z.unknown().optional(),
});

/** Checked options of a schedule. */
export type Recurrence = z.output<typeof recurrenceOptions> & { readonly cron: string; readonly timeZone: string };

export function checkRecurrence<T extends z.output<typeof recurrenceOptions>>(
  schema: z.ZodType<T>,
  job: JobDefinition,
  options: unknown,
  Failure: new (message: string) => Error,
): T & Recurrence {
  const subject = `Bad schedule for '${job.name}'`;
  const parsed = parseOrThrow(schema, options, subject, Failure);
  try {
    return { ...parsed, ...checkCron(parsed.cron, parsed.timeZone) };
  } catch (error) {
    throw new Failure(`${subject}: ${(error as Error).message}`);
  }
}

/** A schedule that lacks only its next run, which needs the database's clock. */
export type UntimedSchedule = Omit<NewSchedule, 'nextRunAt'>;

/**
 * Makes the schedule to store. It checks the parameters, stream and tenant just as `schedule()` would, since each
 * occurrence becomes such a job.
 */
export async function toSchedule(
  job: JobDefinition,
  recurrence: Recurrence,
  declared: boolean,
  rules: EnvelopeRules,
  inheritedTenant?: string,
): Promise<UntimedSchedule> {
  const { tenantId, params } = recurrence;
  const sample = await buildJob(job, params, { tenantId }, rules, { tenantId: inheritedTenant });
  return {
    id: recurrence.id ?? job.name,
    jobType: job.name,
    stream: sample.stream,
    priority: sample.priority,
    retry: sample.retry,
    params: sample.payload,
    tenantId: sample.tenantId,
    cron: recurrence.cron,
    timeZone: recurrence.timeZone,
    misfire: recurrence.misfire,
    misfireThreshold: recurrence.misfireThreshold ?? null,
    skipIfUnfinished: recurrence.skipIfUnfinished,
    declared,
  };
}

/** The first occurrence strictly after an instant. Throws if the cron or the zone is bad. */
export function nextRun({ cron, timeZone }: Pick<NewSchedule, 'cron' | 'timeZone'>, after: number): number {
  return nextOccurrences(cron, { timeZone, after: new Date(after) })[0]!.getTime();
}

/** The job for the occurrence at `at` or, without `at`, for a run that a caller has asked for now. */
export function occurrenceJob(schedule: UntimedSchedule, at?: number): NewMessage {
  return {
    ...bareMessage({ ...schedule, type: schedule.jobType, payload: schedule.params }),
    tenantId: schedule.tenantId,
    availableAt: at === undefined ? null : new Date(at).toISOString(),
  };
}

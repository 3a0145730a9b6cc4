import type { DueSchedule, ScheduleAdvance } from '../storage/schedule-store';
import { nextRun, occurrenceJob } from './recurrence';

/** Bounds the work of one step, however long the threshold. What is left is still due, and is taken in the next. */
const MAX_LATE_OCCURRENCES = 100;

/** Decides which jobs a due schedule is to write, and when it is due next. */
export function planAdvance(schedule: DueSchedule, defaultThreshold: number): ScheduleAdvance {
  const { id, revision, now, skipIfUnfinished } = schedule;
  let instants: number[] = [];
  let nextRunAt = schedule.nextRunAt;
  if (now - nextRunAt > (schedule.misfireThreshold ?? defaultThreshold)) {
    if (schedule.misfire !== 'skip') instants.push(nextRunAt);
    nextRunAt = nextRun(schedule, now);
  }
  for (; nextRunAt <= now && instants.length < MAX_LATE_OCCURRENCES; nextRunAt = nextRun(schedule, nextRunAt)) {
    instants.push(nextRunAt);
  }
  // The first of several late jobs is itself unfinished when the second falls due.
  if (skipIfUnfinished) instants = instants.slice(0, schedule.lastJobUnfinished ? 0 : 1);
  return { id, revision, nextRunAt, jobs: instants.map((at) => occurrenceJob(schedule, at)) };
}

import { nextRun, occurrenceJob } from './recurrence';
import type { DueSchedule, ScheduleAdvance } from './schedule-store';

/** Bounds the work of one step, however long the threshold. What is left is still due, and is taken in the next. */
const MAX_LATE_OCCURRENCES = 100;

/** Decides which jobs a due schedule is to write, and when it is due next. */
export function planAdvance(schedule: DueSchedule, defaultThreshold: number): ScheduleAdvance {
  const { id, revision, now, skipIfUnfinished } = schedule;
  const missedBefore = now - (schedule.misfireThreshold ?? defaultThreshold);
  const hasMissed = schedule.nextRunAt < missedBefore;
  // What fell due within the threshold is merely late, however many were missed before it.
  let nextRunAt = hasMissed ? nextRun(schedule, missedBefore - 1) : schedule.nextRunAt;
  let instants: number[] = [];
  for (; nextRunAt <= now && instants.length < MAX_LATE_OCCURRENCES; nextRunAt = nextRun(schedule, nextRunAt)) {
    instants.push(nextRunAt);
  }
  // Where only one job may be written, it is one that is in time rather than one that makes up for the missed.
  const makesUp = hasMissed && schedule.misfire !== 'skip' && !(skipIfUnfinished && instants.length > 0);
  if (makesUp) instants.unshift(schedule.nextRunAt);
  // The first of several late jobs is itself unfinished when the second falls due.
  if (skipIfUnfinished) instants = instants.slice(0, schedule.lastJobUnfinished ? 0 : 1);
  return { id, revision, nextRunAt, jobs: instants.map((at) => occurrenceJob(schedule, at)) };
}

import { nextRun, occurrenceJob } from './recurrence';
import type { DueSchedule, ScheduleAdvance } from './schedule-store';

/**
 * The most late occurrences in one advance, however long the misfire threshold is. The rest stay due for the next
 * advance.
 */
const MAX_LATE_OCCURRENCES = 100;

/** Decides which jobs a due schedule is to write, and when it is due next. */
export function planAdvance(schedule: DueSchedule, defaultThreshold: number): ScheduleAdvance {
  const { id, revision, now, skipIfUnfinished } = schedule;
  const missedBefore = now - (schedule.misfireThreshold ?? defaultThreshold);
  const hasMissed = schedule.nextRunAt < missedBefore;
  // An occurrence within the misfire threshold is late and not missed, so it gets a job however many were missed before
  // it.
  let nextRunAt = hasMissed ? nextRun(schedule, missedBefore - 1) : schedule.nextRunAt;
  let instants: number[] = [];
  while (nextRunAt <= now && instants.length < MAX_LATE_OCCURRENCES) {
    instants.push(nextRunAt);
    nextRunAt = nextRun(schedule, nextRunAt);
  }
  // Unless the policy is to skip, one job makes up for all missed occurrences. But `skipIfUnfinished` allows only one
  // job, and then a late occurrence is preferred.
  const makesUp = hasMissed && schedule.misfire !== 'skip' && !(skipIfUnfinished && instants.length > 0);
  if (makesUp) instants.unshift(schedule.nextRunAt);
  // `skipIfUnfinished` allows one job at most, since the first of several late jobs is unfinished when the second is
  // due.
  if (skipIfUnfinished) instants = instants.slice(0, schedule.lastJobUnfinished ? 0 : 1);
  return { id, revision, nextRunAt, jobs: instants.map((at) => occurrenceJob(schedule, at)) };
}

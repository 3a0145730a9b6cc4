import { MessagingError } from '../contracts/errors';
import { inScope } from '../support/scope';
import { within } from '../support/waiting';
import type { FeatureServices } from '../worker/extension';
import type { MaintenanceTask } from '../worker/maintenance-task';
import { declaredSchedules, type DeclaredSchedule } from './declarations';
import { advanceSchedules, dueSchedules } from './due-schedules';
import { planAdvance } from './occurrences';
import { nextRun, toSchedule } from './recurrence';
import type { DueSchedule, ScheduleAdvance } from './schedule-store';
import { SqlSchedules } from './sql-schedules';

const BATCH = 200;
const RECHECK_BROKEN_MS = 60_000;

/**
 * Turns due schedules into jobs. Every worker polls the schedules of the jobs that it can run, and there is no leader.
 * If several workers see an occurrence, the worker whose compare-and-swap commits writes the job.
 */
export class ScheduleTicker {
  readonly tasks: readonly MaintenanceTask[];
  private readonly declared: DeclaredSchedule[];
  private readonly jobTypes: string[];
  /**
   * The stored schedules whose next run could not be worked out, each with the time at which to try it again. They are
   * left out until then, since they stay due, and enough of them would fill every batch.
   */
  private readonly broken = new Map<string, number>();

  constructor(
    private readonly services: Pick<
      FeatureServices,
      'registry' | 'settings' | 'connections' | 'outbox' | 'announce' | 'reporter'
    >,
  ) {
    const { registry, settings } = services;
    this.declared = declaredSchedules(registry);
    this.jobTypes = [...registry.routes].flatMap(([name, route]) => (route.definition.kind === 'job' ? name : []));
    const tick: MaintenanceTask = {
      name: 'fire schedules',
      every: settings.pollInterval,
      once: 'per worker',
      run: (signal) => this.fireDue(signal),
      drain: () => this.fireDue(),
    };
    this.tasks = this.jobTypes.length > 0 ? [tick] : [];
  }

  /** Stores the declared schedules. A schedule that is stored already keeps its last run, and whether it is enabled. */
  async storeDeclared(): Promise<void> {
    const { outbox, settings } = this.services;
    const schedules = new SqlSchedules(outbox.store.connections);
    const withTimeout = <T>(statement: Promise<T>): Promise<T> =>
      within(settings.queryTimeout, 'The database', statement);
    for (const declared of this.declared) {
      const schedule = await inScope({}, () => toSchedule(declared.job, declared, true, settings));
      const nextRunAt = nextRun(schedule, await withTimeout(schedules.now('autocommit')));
      const keepTiming = (declared.onScheduleChange ?? settings.onScheduleChange) === 'keep';
      await withTimeout(schedules.upsert('autocommit', { ...schedule, nextRunAt }, keepTiming));
    }
  }

  private async fireDue(signal?: AbortSignal): Promise<void> {
    const { jobTypes } = this;
    const connection = this.services.connections.in('autocommit');
    const declaredIds = this.declared.map(({ id }) => id);
    for (const [id, until] of this.broken) if (performance.now() > until) this.broken.delete(id);
    // The schedules that another worker or a caller has locked or changed. The next batches leave them out, so that
    // they hide no others.
    const passedOver: string[] = [];
    while (!signal?.aborted) {
      const excludedIds = [...this.broken.keys(), ...passedOver];
      const due = await dueSchedules(connection, { jobTypes, declaredIds, excludedIds, limit: BATCH });
      const advances = due.flatMap((schedule) => this.plan(schedule) ?? []);
      const won = await this.advance(advances);
      passedOver.push(...advances.flatMap(({ id }) => (won.has(id) ? [] : id)));
      if (due.length < BATCH && !advances.some(({ nextRunAt }) => nextRunAt <= due[0]!.now)) return;
    }
  }

  private plan(schedule: DueSchedule): ScheduleAdvance | undefined {
    try {
      return planAdvance(schedule, this.services.settings.misfireThreshold);
    } catch (cause) {
      this.broken.set(schedule.id, performance.now() + RECHECK_BROKEN_MS);
      const error = new MessagingError(`The stored schedule '${schedule.id}' is bad. ${(cause as Error).message}`);
      this.services.reporter.problem('read a schedule', error);
      return undefined;
    }
  }

  private async advance(advances: ScheduleAdvance[]): Promise<Set<string>> {
    if (advances.length === 0) return new Set();
    const { connections, announce, reporter } = this.services;
    const won = new Set(await connections.transaction((connection) => advanceSchedules(connection, advances)));
    for (const { id: scheduleId, jobs } of advances.filter(({ id }) => won.has(id))) {
      announce(jobs.map(({ stream }) => stream));
      for (const { id, type: messageType, availableAt } of jobs) {
        reporter.events.next({
          type: 'scheduleFired',
          scheduleId,
          id,
          messageType,
          scheduledAt: new Date(availableAt!),
        });
      }
    }
    return won;
  }
}

import type { Notification } from '../storage/notifications';
import { Mutex } from '../support/mutex';
import type { Reporter } from '../support/reporter';
import { MAX_TIMER_MS } from '../support/duration';
import { clearTimeout, setImmediate, setTimeout } from '../support/timers';
import { failureBackoff } from '../support/waiting';
import type { MaintenanceElection } from './maintenance-election';
import type { MaintenanceTask } from './maintenance-task';

/** All tasks log under this topic, so that an outage makes one line and not one for each task. */
const LOG_TOPIC = 'maintenance';

/**
 * Runs all the periodic work of a worker: firing schedules, waking workflows, retention and the like.
 *
 * Each task has a loop of its own, so a slow task delays no urgent one. The tasks that are needed once per schema are
 * sweeps, which may go on for hours. They take turns, one batch at a time, so that together they use one of the
 * worker's few connections, and a long purge does not starve the others.
 */
export class Maintenance {
  private readonly timers = new Map<MaintenanceTask, TaskTimer>();
  private readonly sweeps = new Mutex();
  private readonly stopping = new AbortController();
  private loops: Promise<void>[] = [];

  constructor(
    private readonly reporter: Reporter,
    /** How often a worker checks whether a task that another worker runs has become its own. */
    private readonly electionInterval: number,
  ) {}

  /** Runs each task now, and then at its interval. It waits for none of them. */
  start(tasks: readonly MaintenanceTask[], election: MaintenanceElection): void {
    for (const task of tasks) this.timers.set(task, new TaskTimer());
    this.loops = tasks.map((task) => this.repeat(task, election));
  }

  /** Asks for a run of the task now. All the triggers that come during a run are served by one more run. */
  trigger(task: MaintenanceTask): void {
    this.timers.get(task)?.trigger();
  }

  onNotification(notification: Notification): void {
    for (const task of this.timers.keys()) if (task.triggeredBy === notification) this.trigger(task);
  }

  /** Does what the tasks have due now, for one round of `drain()`. */
  async drain(): Promise<void> {
    for (const [task, { mutex }] of this.timers) if (task.drain) await mutex.run(() => task.drain!());
  }

  /** Resolves once the runs that are under way have ended. */
  async stop(): Promise<void> {
    this.stopping.abort();
    for (const timer of this.timers.values()) timer.trigger();
    await Promise.all(this.loops);
  }

  private async repeat(task: MaintenanceTask, election: MaintenanceElection): Promise<void> {
    const { signal } = this.stopping;
    const timer = this.timers.get(task)!;
    let failures = 0;
    while (!signal.aborted) {
      let isOurs = task.once === 'per worker';
      try {
        isOurs ||= await election.isElectedFor(task);
        if (isOurs) await this.runToEnd(task, timer);
        failures = 0;
      } catch (error) {
        failures++;
        if (!signal.aborted) this.reporter.problem(task.name, error, LOG_TOPIC);
      }
      // A worker that leaves a task to another asks again soon. If it waited a whole interval, and deploys came more often
      // than that, each worker would find the task taken at its start and would be gone before its next look.
      const interval = isOurs ? task.every : Math.min(task.every, this.electionInterval);
      if (!signal.aborted) await timer.wait(Math.max(interval, failures > 0 ? failureBackoff(failures) : 0));
    }
  }

  /** The first batch is done even after a stop, or a host that only ever makes short drains would never purge. */
  private async runToEnd(task: MaintenanceTask, { mutex }: TaskTimer): Promise<void> {
    const { signal } = this.stopping;
    const runBatch = (): Promise<boolean | void> => mutex.run(() => task.run(signal));
    let hasMore: boolean | void;
    do hasMore = await (task.once === 'per schema' ? this.sweeps.run(runBatch) : runBatch());
    while (hasMore && !signal.aborted);
  }
}

/** The pause between two runs of one task, which a trigger cuts short. */
class TaskTimer {
  /** Keeps the task's own runs and those of a drain apart. */
  readonly mutex = new Mutex();
  private isTriggered = false;
  private endWait: (() => void) | undefined;

  trigger(): void {
    this.isTriggered = true;
    this.endWait?.();
  }

  async wait(millis: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      // A trigger ends the wait in a later turn of the event loop, so that triggers which come together share a run.
      this.endWait = () => {
        this.endWait = undefined;
        setImmediate(resolve);
      };
      if (this.isTriggered) this.endWait();
      else if (millis < Infinity) timer = setTimeout(resolve, Math.min(millis, MAX_TIMER_MS));
    });
    clearTimeout(timer);
    this.endWait = undefined;
    this.isTriggered = false;
  }
}

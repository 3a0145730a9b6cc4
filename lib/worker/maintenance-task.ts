import type { Notification } from '../storage/notifications';

/** Work that a worker repeats beside its consumers. `Maintenance` runs it, and reports and backs off after a failure. */
export interface MaintenanceTask {
  /** What the task does, in words that complete the log line "Could not …". */
  readonly name: string;
  /**
   * Milliseconds from the end of one run to the start of the next, which is read anew after each run. With Infinity, the
   * task runs only at the start and when it is triggered.
   */
  readonly every: number;
  /**
   * Who runs the task. `'per worker'` suits a cheap look for work that is due, which must go on the moment that any
   * other worker dies. `'per schema'` suits a sweep, which one worker makes for all. Two workers may briefly both
   * believe that a sweep is theirs, so it must be safe to run twice at once.
   */
  readonly once: 'per worker' | 'per schema';
  /** For a task per schema: the settings that decide what it does. Workers share the task only if these are equal. */
  readonly settings?: unknown;
  /** A notification that triggers the task. */
  readonly triggeredBy?: Notification;
  /**
   * Does a bounded amount of work. It resolves with true if more is left, and is then called again without a pause.
   * `signal` aborts when the worker stops.
   */
  run(signal: AbortSignal): Promise<boolean | void>;
  /** What `drain()` does for this task in each of its rounds. It never overlaps with `run`, and its failure fails the drain. */
  drain?(): Promise<void>;
}

/**
 * Makes a task's `run` from a long job that yields after each batch. Each call does the next batch. Once the job has ended
 * or failed, the next call begins it anew.
 */
export function inBatches(job: () => AsyncGenerator<void>): () => Promise<boolean> {
  let underWay: AsyncGenerator<void> | undefined;
  return async () => {
    const current = underWay ?? job();
    underWay = undefined;
    if (!(await current.next()).done) underWay = current;
    return underWay !== undefined;
  };
}

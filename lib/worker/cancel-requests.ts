import { sweepCancelRequests } from '../storage/cancel';
import { Mutex } from '../support/mutex';
import type { Capacity } from './capacity';
import type { LeasedRun } from './leases';
import type { WorkerServices } from './services';

/**
 * Serves cancel requests. It interrupts this worker's runs that have one, and ends the requested messages that no worker
 * holds. It has no timer, since notifications and heartbeats say when there are requests. Unlike a maintenance task, it
 * goes on while the worker waits for its last handlers.
 */
export class CancelRequests {
  private readonly mutex = new Mutex();
  /** The pass that has been asked for and has not begun. */
  private nextPass: Promise<void> | undefined;
  private isStopped = false;

  constructor(
    private readonly services: Pick<WorkerServices, 'workerStore' | 'reporter'>,
    private readonly capacity: Capacity,
    private readonly heldRuns: () => readonly LeasedRun[],
  ) {}

  /** Resolves once the requests that have been made so far are served. All who call during a pass share the next one. */
  serve(): Promise<void> {
    this.nextPass ??= this.mutex.run(() => {
      this.nextPass = undefined;
      return this.pass();
    });
    return this.nextPass;
  }

  stop(): void {
    this.isStopped = true;
  }

  private async pass(): Promise<void> {
    const { workerStore, reporter } = this.services;
    try {
      // The runs are listed before the requests are read. By the time that the answer comes, a message may have been
      // cancelled, retried and claimed again, and the old request must not interrupt its new run.
      const runs = this.heldRuns();
      if (runs.length > 0 && !this.isStopped) {
        const requested = new Set(await workerStore.cancelRequests());
        this.capacity.together(() => {
          for (const run of runs) for (const { id } of run.claims) if (requested.has(id)) run.cancel(id);
        });
      }
      if (!this.isStopped) await sweepCancelRequests(workerStore.connections);
    } catch (error) {
      if (!this.isStopped) reporter.problem('serve cancel requests', error);
    }
  }
}

import { Subject } from 'rxjs';
import type { Store } from '../storage/store';
import type { WorkerStore } from '../storage/worker-store';
import type { MaintenanceTask } from './maintenance-task';
import type { RunWriter } from './run-writer';

/** The parts through which a worker reaches the database. */
export interface WorkerParts {
  /** The store of the worker's host. */
  readonly store: Store;
  readonly workerStore: WorkerStore;
  readonly runWriter: RunWriter;
  readonly tasks: readonly MaintenanceTask[];
}

/**
 * Emits the parts of each worker that starts in this process, before any of them is used. The library's own tests use it to
 * count, delay or fail a worker's operations. No subpath of the package exports it.
 */
export const startingWorkers = new Subject<WorkerParts>();

import type { Reporter } from '../core/reporter';
import type { Outbox } from '../outbox/writer';
import type { WorkerStore } from '../storage/worker-store';
import type { Registry } from './registry';
import type { HandlerServices } from './run-handlers';

/** What all the parts of one started worker share. */
export interface Runtime extends Outbox {
  readonly instanceId: string;
  readonly workerStore: WorkerStore;
  readonly registry: Registry;
  readonly reporter: Reporter;
  readonly services: HandlerServices;
}

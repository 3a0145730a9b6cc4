import type { Outbox } from '../enqueue/writer';
import type { HandlerServices } from '../handlers/attempt';
import type { Registry } from '../handlers/registry';
import type { WorkerStore } from '../storage/worker-store';
import type { Reporter } from '../support/reporter';

/** What a host gives to the worker that it starts. */
export interface HostServices extends Outbox {
  readonly instanceId: string;
  readonly registry: Registry;
  readonly reporter: Reporter;
  readonly handlerServices: HandlerServices;
}

/** What all the parts of a started worker may use: the host's services, and the worker's own connections. */
export interface WorkerServices extends HostServices {
  readonly workerStore: WorkerStore;
}

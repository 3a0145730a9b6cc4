import type { Outbox } from '../enqueue/writer';
import type { HandlerServices } from '../handlers/attempt';
import type { Registry, Route } from '../handlers/registry';
import type { Notification } from '../storage/store';
import type { WorkerStore } from '../storage/worker-store';
import type { Reporter } from '../support/reporter';
import type { Capacity } from './capacity';
import type { Execution } from './execution';
import type { Hooks } from './feature';
import type { Leases } from './leases';
import type { HostLimits } from './needs';
import type { OlderWorkers } from './older-workers';
import type { Pardons } from './pardons';
import type { Settler } from './settler';

/** What all the parts of one started worker share. */
export interface Runtime extends Outbox {
  readonly instanceId: string;
  readonly workerStore: WorkerStore;
  readonly registry: Registry;
  readonly reporter: Reporter;
  readonly services: HandlerServices;
  readonly capacity: Capacity;
  readonly pardons: Pardons;
  readonly olderWorkers: OlderWorkers;
}

/** With it, the parts that take a claim to its settlement. */
export interface Engine extends Runtime {
  readonly limits: HostLimits;
  readonly leases: Leases<Execution>;
  readonly settler: Settler;
  /** What features do with the runs of a route. Most routes have no entry. */
  readonly hooks: ReadonlyMap<Route, readonly Hooks[]>;
}

/** Work that a worker does beside its consumers. A feature adds its own, and the worker knows none by name. */
export interface Upkeep {
  /** Runs before anything is claimed. If it rejects, so does `start()`. */
  prepare?(): Promise<void>;
  start?(): Promise<void>;
  stop?(): Promise<void>;
  /** Does what is due now, in each round of a drain. */
  catchUp?(): Promise<void>;
  /** Hears all that is announced. */
  onNotification?(notification: Notification): void;
}

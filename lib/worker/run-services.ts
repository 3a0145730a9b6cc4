import type { AttemptRefunds } from './attempt-refunds';
import type { Capacity } from './capacity';
import type { HooksByRoute } from './extension';
import type { LeasedRun, Leases } from './leases';
import type { OlderWorkers } from './older-workers';
import type { HostLimits } from './requirements';
import type { WorkerServices } from './services';
import type { Settler } from './settler';

/** The parts of a worker that take a message from its claim to its settlement. All its consumers share them. */
export interface RunServices<Run extends LeasedRun = LeasedRun> extends WorkerServices {
  readonly capacity: Capacity;
  readonly limits: HostLimits;
  readonly leases: Leases<Run>;
  readonly settler: Settler;
  readonly refunds: AttemptRefunds;
  readonly olderWorkers: OlderWorkers;
  readonly hooks: HooksByRoute;
}

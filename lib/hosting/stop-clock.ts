import { AsyncLocalStorage } from 'node:async_hooks';
import { now } from '../support/timers';

// A host stops its services one after another, but the process has one deadline for all of them, such as the grace
// period of Kubernetes. So a service can ask how much time the services before it have used, and wait that much less.

const beganAt = new AsyncLocalStorage<number>();

/** Runs the whole stop of a host, and notes when it began. A host within a host counts from the outer host's stop. */
export function withStopClock(stop: () => Promise<void>): Promise<void> {
  return beganAt.run(beganAt.getStore() ?? now(), stop);
}

/** The milliseconds since the host that is stopping the caller began to stop. It is 0 outside a host. */
export function timeSpentStopping(): number {
  const since = beganAt.getStore();
  return since === undefined ? 0 : now() - since;
}

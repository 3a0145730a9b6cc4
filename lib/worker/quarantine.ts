import type { Isolation } from './isolation';

// A crash ends every run of the process, and nothing tells which of them caused it. The quarantine decides which runs
// may go on side by side, so that a message that kills its process does not use up the attempts of its neighbours.
//
// For example, one message of five kills the process. All five are then suspects, and run together once more, since
// most crashes are nobody's fault. After the second crash each of them is isolated, so the third crash ends only one run.

/** How far a message is suspected of killing its process, which decides what may run beside it. */
export type Suspicion =
  /** It has been in no crash, so anything may. */
  | 'none'
  /** An earlier claim of it has vanished with a worker. Anything may, except a suspect on its last attempt. */
  | 'suspect'
  /** One more crash would fail it, so no other suspect of its host may. */
  | 'lastAttempt'
  /** It has been in two crashes, so nothing in the whole process may. */
  | 'isolated';

/** The quarantine of one host. It counts the host's suspects, and shares its `Isolation` with the other hosts. */
export class Quarantine {
  private suspects = 0;
  private lastAttempts = 0;

  constructor(readonly isolation: Isolation) {}

  /** Whether no suspect runs and no isolated run waits. The quarantine is idle except after a crash. */
  get isIdle(): boolean {
    return this.suspects === 0 && this.isolation.isIdle;
  }

  /** Whether such a run may start now. A claim may be made when a run of no suspicion may start. */
  admits(suspicion: Suspicion): boolean {
    if (!this.isolation.admits(suspicion === 'isolated')) return false;
    if (suspicion === 'suspect') return this.lastAttempts === 0;
    return suspicion !== 'lastAttempt' || this.suspects === 0;
  }

  /** Counts a run from its reservation on. Returns the round that `leave` must be given. */
  enter(suspicion: Suspicion): number {
    this.count(suspicion, 1);
    return this.isolation.enter(suspicion === 'isolated');
  }

  leave(suspicion: Suspicion, round: number): void {
    this.count(suspicion, -1);
    this.isolation.leave(suspicion === 'isolated', round);
  }

  /** A run begins or ceases to wait for its reservation. */
  countWaiter(suspicion: Suspicion, change: 1 | -1): void {
    if (suspicion === 'isolated') this.isolation.countWaiter(change);
  }

  private count(suspicion: Suspicion, change: 1 | -1): void {
    if (suspicion !== 'none') this.suspects += change;
    if (suspicion === 'lastAttempt') this.lastAttempts += change;
  }
}

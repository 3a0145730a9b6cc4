import type { Isolation } from './isolation';

// A crash ends every run of the process, and nothing tells which of them caused it. The quarantine decides which runs
// may go on side by side, so that a message that kills its process does not use up the attempts of its neighbours.
//
// For example, one message of five kills the process. All five are then suspects, and run together once more, since
// most crashes are nobody's fault. After the second crash each of them is isolated, so the third crash ends only one run.

/** What a run may have beside it. */
export type Suspicion =
  /** Anything. */
  | 'none'
  /** Anything. An earlier claim of its message vanished with a worker. */
  | 'suspect'
  /** No other suspect of its host, since one more crash would fail its message. */
  | 'lastAttempt'
  /** Nothing in the whole process, since its message has been in two crashes. */
  | 'isolated';

/** The quarantine of one host. It counts the host's suspects, and shares its `Isolation` with the other hosts. */
export class Quarantine {
  private suspects = 0;
  private lastAttempts = 0;

  constructor(readonly isolation: Isolation) {}

  /** Whether it admits every run that waits, which is so except after a crash. */
  get isIdle(): boolean {
    return this.suspects === 0 && this.isolation.isIdle;
  }

  /** Whether such a run may start now. A claim may be made when a run of no suspicion may start. */
  admits(suspicion: Suspicion): boolean {
    if (!this.isolation.admits(suspicion === 'isolated')) return false;
    if (suspicion === 'suspect') return this.lastAttempts === 0;
    return suspicion !== 'lastAttempt' || this.suspects === 0;
  }

  /** Counts a run from its grant. Returns the round that `leave` must be given. */
  enter(suspicion: Suspicion): number {
    this.count(suspicion, 1);
    return this.isolation.enter(suspicion === 'isolated');
  }

  leave(suspicion: Suspicion, round: number): void {
    this.count(suspicion, -1);
    this.isolation.leave(suspicion === 'isolated', round);
  }

  /** A run begins or ceases to wait for its grant. */
  countWaiter(suspicion: Suspicion, change: 1 | -1): void {
    if (suspicion === 'isolated') this.isolation.countWaiter(change);
  }

  private count(suspicion: Suspicion, change: 1 | -1): void {
    if (suspicion !== 'none') this.suspects += change;
    if (suspicion === 'lastAttempt') this.lastAttempts += change;
  }
}

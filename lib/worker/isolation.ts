import { clearTimeout, setImmediate, setTimeout } from '../support/timers';

/** For how long, at first, the process starts nothing in order to let its runs end for the sake of an isolated run. */
const FIRST_CLEARING_MS = 5000;
const MAX_CLEARING_MS = 86_400_000;

/**
 * Lets a message that has been in two crashes run with nothing else in the process.
 *
 * An isolated run needs an empty process, which a busy process never is. So while such a run waits, the process is
 * `clearing`: it claims and starts nothing. But the runs in the way may be long, or may be waiting for a message that has yet
 * to start. So after a time the process gives up and is `resting`. It then works as usual until those runs are over, and for
 * at least as long as it was clearing. It then clears again for twice as long, so that neither side waits for ever.
 */
export class Isolation {
  private runs = 0;
  private isolatedRuns = 0;
  /** The claims under way. They count as runs, since a crash would be charged to the messages that they have taken. */
  private claims = 0;
  private waitingIsolated = 0;
  private phase: 'open' | 'clearing' | 'resting' = 'open';
  private clearingTime = FIRST_CLEARING_MS;
  private timer: NodeJS.Timeout | undefined;
  /** Rises when a rest begins. So a run that has entered in an earlier round was in the way when the last rest began. */
  private round = 0;
  /** How many of those runs have yet to end. */
  private inTheWay = 0;
  private readonly listeners = new Set<() => void>();
  private willNotify = false;

  /** Whether no isolated run waits or runs. */
  get isIdle(): boolean {
    return this.waitingIsolated === 0 && this.isolatedRuns === 0;
  }

  /** Whether the process starts nothing, so that an isolated run can begin. */
  get isClearing(): boolean {
    return this.phase === 'clearing';
  }

  admits(isIsolated: boolean): boolean {
    return isIsolated ? this.runs === 0 && this.claims === 0 : this.isolatedRuns === 0 && !this.isClearing;
  }

  /** Counts a run from its reservation on. Returns the round that `leave` must be given. */
  enter(isIsolated: boolean): number {
    this.runs++;
    if (isIsolated) {
      this.isolatedRuns++;
      this.clearingTime = FIRST_CLEARING_MS;
      this.open();
    }
    return this.round;
  }

  leave(isIsolated: boolean, round: number): void {
    this.runs--;
    if (isIsolated) this.isolatedRuns--;
    if (round < this.round) this.inTheWay--;
    if (isIsolated || !this.isIdle || this.phase !== 'open') this.reconsider();
  }

  /** A claim begins or ends. */
  countClaim(change: 1 | -1): void {
    this.claims += change;
    if (this.claims === 0 && this.waitingIsolated > 0) this.notify();
  }

  /** An isolated run begins or ceases to wait for its reservation. */
  countWaiter(change: 1 | -1): void {
    this.waitingIsolated += change;
    this.reconsider();
  }

  /** Calls `listener` when a run that was refused may be admitted, until the returned function is called. */
  subscribe(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  private reconsider(): void {
    const isRested = this.phase === 'resting' && !this.timer && this.inTheWay === 0;
    if (isRested || (this.isClearing && this.waitingIsolated === 0)) this.open();
    if (this.phase === 'open' && this.waitingIsolated > 0 && this.isolatedRuns === 0) {
      this.phase = 'clearing';
      this.afterClearingTime(() => this.rest());
    }
    this.notify();
  }

  private open(): void {
    this.phase = 'open';
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private rest(): void {
    this.phase = 'resting';
    this.round++;
    this.inTheWay = this.runs;
    this.afterClearingTime(() => this.reconsider());
    this.clearingTime = Math.min(2 * this.clearingTime, MAX_CLEARING_MS);
    this.notify();
  }

  private afterClearingTime(action: () => void): void {
    this.timer = setTimeout(() => {
      this.timer = undefined;
      action();
    }, this.clearingTime).unref();
  }

  /** Calls the listeners in a later turn of the event loop, since the caller may be half-way through changing its runs. */
  private notify(): void {
    if (this.willNotify) return;
    this.willNotify = true;
    setImmediate(() => {
      this.willNotify = false;
      for (const listener of this.listeners) listener();
    });
  }
}

/** All the hosts of a process die together, so they share one `Isolation`. */
export const processIsolation = new Isolation();

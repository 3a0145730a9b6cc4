import { clearTimeout, setImmediate, setTimeout } from '../support/timers';

/** How long the process first starts nothing, to let its runs end for the sake of an isolated one. */
const FIRST_PATIENCE_MS = 5000;
const MAX_PATIENCE_MS = 86_400_000;

/**
 * Lets a message that has been in two crashes run with nothing else in the process.
 *
 * An isolated run needs an empty process, which a busy one never is. So while such a run waits, the process is
 * `clearing`: it claims and starts nothing. The runs in the way may be long, or may wait for a message that has yet to
 * start. When its patience ends, the process is therefore `resting`: it works as usual until those runs are over, and for
 * at least as long as it has waited. It then tries again with twice the patience, so that neither side waits for ever.
 */
export class Isolation {
  private runs = 0;
  private isolatedRuns = 0;
  /** Claims under way count as runs, since a crash is charged to the messages that they have taken. */
  private claims = 0;
  private waitingIsolated = 0;
  private phase: 'open' | 'clearing' | 'resting' = 'open';
  private patience = FIRST_PATIENCE_MS;
  private timer: NodeJS.Timeout | undefined;
  /** Counts the rests. A run of an earlier round was in the way when the last rest began. */
  private round = 0;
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

  /** Counts a run from its grant. Returns the round that `leave` must be given. */
  enter(isIsolated: boolean): number {
    this.runs++;
    if (isIsolated) {
      this.isolatedRuns++;
      this.patience = FIRST_PATIENCE_MS;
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

  /** An isolated run begins or ceases to wait for its grant. */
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
      this.afterPatience(() => this.rest());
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
    this.afterPatience(() => this.reconsider());
    this.patience = Math.min(2 * this.patience, MAX_PATIENCE_MS);
    this.notify();
  }

  private afterPatience(action: () => void): void {
    this.timer = setTimeout(() => {
      this.timer = undefined;
      action();
    }, this.patience).unref();
  }

  /** In a later turn of the event loop, since the caller may be half-way through a change of its own runs. */
  private notify(): void {
    if (this.willNotify) return;
    this.willNotify = true;
    setImmediate(() => {
      this.willNotify = false;
      for (const listener of this.listeners) listener();
    });
  }
}

/** All the hosts of a process die together, so they share one. */
export const processIsolation = new Isolation();

import { clearTimeout, now, setTimeout } from '../support/timers';

/** Times are rounded up to a multiple of this, so that a burst of retries shares a few timers. */
const GRAIN_MS = 10;

/** Wakes a consumer at the times when the messages that it has put back fall due. */
export class WakeTimers {
  private readonly timers = new Map<number, NodeJS.Timeout>();

  constructor(private readonly wake: () => void) {}

  wakeIn(millis: number): void {
    const setAt = now();
    const at = Math.ceil((setAt + millis + 1) / GRAIN_MS) * GRAIN_MS;
    if (this.timers.has(at)) return;
    const timer = setTimeout(() => {
      this.timers.delete(at);
      this.wake();
    }, at - setAt);
    this.timers.set(at, timer);
  }

  clear(): void {
    for (const timer of this.timers.values()) clearTimeout(timer);
    this.timers.clear();
  }
}

import { clearTimeout, now, setImmediate, setTimeout } from '../support/timers';

/** A running attempt with a time limit. */
export interface Timed {
  readonly isOver: boolean;
  /** By `now()`. */
  readonly deadline: number;
  /** Its timer, or until it has one, its position among those that have just started. */
  watch: NodeJS.Timeout | number | undefined;
  interrupt(cause: 'timeout'): void;
}

let justStarted: (Timed | undefined)[] = [];

/** Interrupts an attempt at its deadline. One that ends within this turn of the event loop never gets a timer. */
export function watchDeadline(attempt: Timed): void {
  attempt.watch = justStarted.push(attempt) - 1;
  if (justStarted.length === 1) setImmediate(setTimers);
}

/** Call it once, when the attempt ends. Its payload would otherwise live on until the turn is over. */
export function forgetDeadline({ watch }: Timed): void {
  if (typeof watch === 'number') justStarted[watch] = undefined;
  else clearTimeout(watch);
}

function setTimers(): void {
  const attempts = justStarted;
  justStarted = [];
  for (const attempt of attempts) if (attempt && !attempt.isOver) setTimer(attempt);
}

function setTimer(attempt: Timed): void {
  attempt.watch = setTimeout(() => attempt.interrupt('timeout'), Math.max(Math.ceil(attempt.deadline - now()), 0));
}

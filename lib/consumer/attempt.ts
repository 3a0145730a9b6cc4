import type { Duration } from '../core/duration';
import { MessagingError } from '../core/errors';
import { Snoozed } from '../core/handler-errors';

/** Why an attempt is told to stop. */
export type Interruption = 'timeout' | 'cancel' | 'lost' | 'shutdown';

const REASONS: Record<Exclude<Interruption, 'timeout'>, string> = {
  cancel: 'The message was cancelled.',
  lost: 'The claim on the message was lost.',
  shutdown: 'The worker is shutting down.',
};

export function interruptionError(cause: Interruption, timeout = 0): Error {
  const timedOut = cause === 'timeout';
  const error = new MessagingError(timedOut ? `The handler timed out after ${timeout} ms.` : REASONS[cause]);
  error.name = timedOut ? 'TimeoutError' : 'AbortError';
  return error;
}

/** The switches of one run that a handler can see or throw: its signal and its snooze. */
export class Attempt {
  snoozed: Snoozed | undefined;
  /** The reason of the signal, once it is aborted. */
  abortReason: Error | undefined;
  private controller: AbortController | undefined;

  /** Made on first use, since it costs more than an empty handler does. */
  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.abortReason) this.controller.abort(this.abortReason);
    return this.controller.signal;
  }

  abort(reason: Error): void {
    this.abortReason ??= reason;
    this.controller?.abort(this.abortReason);
  }

  /** Remembered as well as thrown, so that it holds even if the handler catches it. */
  snooze(duration: Duration): never {
    throw (this.snoozed = new Snoozed(duration));
  }
}

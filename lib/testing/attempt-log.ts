import type { Observable } from 'rxjs';
import { z } from 'zod';
import { ValidationError, type MessagingEvent } from '../index';
import { describeError, hearOfFailedSteps, optionsObject, parseOrThrow, type Outbox } from '../messaging/test-seam';
import { HandlerFailures, type HandlerFailure } from './handler-failures';

/** The options of `drain` and `advance`. */
export interface DrainOptions {
  /**
   * Resolves with the failed attempts in `failures`, rather than reject with `HandlerFailures`.
   *
   * @example
   * ```ts
   * const { failures } = await createTestKit(messaging).drain({ allowFailures: true });
   * ```
   */
  allowFailures?: boolean;
  /** Neither rejects nor warns if messages are due for which this host has no handler or no consumer. */
  allowUnhandled?: boolean;
}

/** What the host has done since the last `drain`, `advance` or `reset`. */
export interface DrainResult {
  readonly succeeded: number;
  readonly failures: readonly HandlerFailure[];
}

const drainOptions = optionsObject({
  allowFailures: z.boolean().default(false),
  allowUnhandled: z.boolean().optional(),
});

/**
 * Collects the successes and failures that a drain reports. It listens all the time, and not only during a drain,
 * because a started host may run a message before the test calls `drain`.
 */
export class AttemptLog {
  /** Whether any attempt has begun since the last result. */
  hasRun = false;
  private succeeded = 0;
  private failures: HandlerFailure[] = [];

  constructor(events$: Observable<MessagingEvent>, outbox: Outbox) {
    hearOfFailedSteps(outbox, (error, { message: { id, type }, step, attempt, willRetry }) => {
      this.failures.push({ id, type, step, attempt, willRetry, error: describeError(error) });
    });
    events$.subscribe((event) => {
      if (event.type === 'started' || event.type === 'failed') this.hasRun = true;
      if (event.type === 'succeeded') this.succeeded++;
      if (event.type !== 'retrying' && event.type !== 'failed') return;
      const { id, messageType: type, attempt, error } = event;
      this.failures.push({ id, type, attempt, willRetry: event.type === 'retrying', error });
    });
  }

  /**
   * Checks the options of a drain before it begins. The returned function gives the drain's result, or throws its
   * failures, and clears the log.
   */
  beginDrain(options: DrainOptions = {}): () => DrainResult {
    const { allowFailures } = parseOrThrow(drainOptions, options, 'Cannot drain', ValidationError);
    return () => {
      const { succeeded, failures } = this;
      this.clear();
      if (failures.length > 0 && !allowFailures) throw new HandlerFailures(failures);
      return { succeeded, failures };
    };
  }

  clear(): void {
    this.hasRun = false;
    this.succeeded = 0;
    this.failures = [];
  }
}

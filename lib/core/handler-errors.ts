import { duration, type Duration } from './duration';
import { MessagingError, ValidationError } from './errors';
import { parseOrThrow } from './parse';

// Registered symbols, so that an error from a second copy of the package is still recognised.
const NON_RETRYABLE = Symbol.for('typeorm-outbox.nonRetryable');
const RETRY_AFTER = Symbol.for('typeorm-outbox.retryAfter');

const delay = duration();

/** Thrown by a handler to fail its message at once, whatever attempts are left. */
export class NonRetryableError extends Error {
  override name = 'NonRetryableError';

  constructor(message?: string, options?: ErrorOptions) {
    super(message, options);
    Object.defineProperty(this, NON_RETRYABLE, { value: true });
  }
}

/** Thrown by a handler to choose the wait before the next attempt. It spends an attempt like any other error. */
export class RetryAfterError extends Error {
  override name = 'RetryAfterError';
  /** The wait in milliseconds. */
  readonly retryAfter: number;

  constructor(message: string, retryAfter: Duration, options?: ErrorOptions) {
    super(message, options);
    this.retryAfter = parseOrThrow(delay, retryAfter, 'The delay of a RetryAfterError', ValidationError);
    Object.defineProperty(this, RETRY_AFTER, { value: this.retryAfter });
  }
}

/** A stored message that no attempt could read. */
export class InvalidMessageError extends NonRetryableError {
  override name = 'InvalidMessageError';
}

/** What `context.snooze` throws to leave the handler. */
export class Snoozed extends MessagingError {
  override name = 'Snoozed';
  readonly delay: number;

  constructor(wait: Duration) {
    super('The handler snoozed its message.');
    this.delay = parseOrThrow(delay, wait, 'Cannot snooze', ValidationError);
  }
}

/** What a thrown value asks of the retry: to stop, a wait in milliseconds, or nothing. */
export function retryWish(thrown: unknown): 'stop' | number | undefined {
  try {
    const marks = Object(thrown) as Record<symbol, unknown>;
    if (marks[NON_RETRYABLE] === true) return 'stop';
    return typeof marks[RETRY_AFTER] === 'number' ? marks[RETRY_AFTER] : undefined;
  } catch {
    // Reading from a revoked proxy throws.
    return undefined;
  }
}

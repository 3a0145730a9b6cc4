import { z } from 'zod';
import type { Duration } from '../contracts/duration';
import { MessagingError, ValidationError } from '../contracts/errors';
import type { SnoozeOptions } from '../contracts/handler';
import { fieldOf } from './describe-error';
import { duration } from './duration';
import { optionsObject, parseOrThrow } from './parse';

// Registered symbols, so that an error from a second copy of the package is still recognised.
const NON_RETRYABLE = Symbol.for('typeorm-outbox.nonRetryable');
const RETRY_AFTER = Symbol.for('typeorm-outbox.retryAfter');
const SNOOZE = Symbol.for('typeorm-outbox.snooze');

const delay = duration();
const snoozeOptions = optionsObject({ hold: z.enum(['group', 'all']).optional() });

/**
 * Throw this from a handler to make its message end Failed at once, however many attempts are left.
 *
 * @example
 * ```ts
 * const response = await fetch(`https://erp.example/${orderId}`);
 * if (response.status === 410) throw new NonRetryableError('The order has been deleted.');
 * ```
 */
export class NonRetryableError extends Error {
  override name = 'NonRetryableError';

  constructor(message?: string, options?: ErrorOptions) {
    super(message, options);
    Object.defineProperty(this, NON_RETRYABLE, { value: true });
  }
}

/**
 * Throw this from a handler to choose the wait before the next attempt. It uses up an attempt, like any other error.
 *
 * @example
 * ```ts
 * const response = await fetch(`https://erp.example/${orderId}`);
 * if (response.status === 429) throw new RetryAfterError('The ERP is busy.', '1m');
 * ```
 */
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

/** A stored message cannot be read, as when its payload does not pass the schema. A retry would not help. */
export class InvalidMessageError extends NonRetryableError {
  override name = 'InvalidMessageError';
}

/** What `context.snooze` throws to leave the handler. */
export class Snoozed extends MessagingError {
  override name = 'Snoozed';
  readonly delay: number;
  readonly hold: SnoozeOptions['hold'];

  constructor(wait: Duration, options: SnoozeOptions = {}) {
    super('The handler snoozed its message.');
    this.delay = parseOrThrow(delay, wait, 'Cannot snooze', ValidationError);
    this.hold = parseOrThrow(snoozeOptions, options, 'Cannot snooze', ValidationError).hold;
    Object.defineProperty(this, SNOOZE, { value: true });
  }
}

/**
 * Whether a value is what `context.snooze` throws. A middleware or a `catch` block should rethrow such a value, and not
 * report it as an error.
 *
 * @example
 * ```ts
 * const middleware: Middleware = (_message, _context, next) =>
 *   next().catch((error) => {
 *     if (!isSnooze(error)) console.error(error);
 *     throw error;
 *   });
 * ```
 */
export function isSnooze(error: unknown): boolean {
  return fieldOf(error, SNOOZE) === true;
}

/** What a thrown value asks for: no further attempt (`'stop'`), a wait in milliseconds before the next, or nothing. */
export function requestedRetry(thrown: unknown): 'stop' | number | undefined {
  if (fieldOf(thrown, NON_RETRYABLE) === true) return 'stop';
  const wait = fieldOf(thrown, RETRY_AFTER);
  return typeof wait === 'number' ? wait : undefined;
}

import type { Duration } from './duration';

/**
 * How the wait grows from one attempt to the next. `'fixed'` always waits `baseDelay`. `'exponential'` doubles the wait
 * each time, up to `maxDelay`. `'exponentialWithJitter'` waits a random time from half of that to all of it.
 */
export type Backoff = 'fixed' | 'exponential' | 'exponentialWithJitter';

/**
 * How often a message is tried, and how long it waits between attempts. A field that is left out comes from the
 * worker's options.
 *
 * @example
 * ```ts
 * const SyncContact = defineMessage<{ id: number }>('contact.sync', {
 *   retry: { maxAttempts: 8, backoff: 'exponentialWithJitter', baseDelay: '5s', maxDelay: '10m' },
 * });
 * ```
 */
export interface RetryOptions {
  /** The most attempts that a message may have. The first attempt counts, and so does one that a crash cuts short. */
  maxAttempts?: number;
  backoff?: Backoff;
  /** The wait after the first failed attempt. */
  baseDelay?: Duration;
  /** The longest wait between two attempts. */
  maxDelay?: Duration;
}

/** Retry options with every field known, and delays in milliseconds. */
export interface RetryPolicy {
  readonly maxAttempts: number;
  readonly backoff: Backoff;
  readonly baseDelay: number;
  readonly maxDelay: number;
}

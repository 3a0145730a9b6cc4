import type { Duration } from './duration';

/** How the wait grows from one attempt to the next. */
export type Backoff = 'fixed' | 'exponential' | 'exponentialWithJitter';

/** How often a message is tried, and how long it waits in between. */
export interface RetryOptions {
  /** Counts every run: the first, and those that are lost with their worker. */
  maxAttempts?: number;
  backoff?: Backoff;
  /** The wait after the first failure. */
  baseDelay?: Duration;
  /** The longest wait. */
  maxDelay?: Duration;
}

/** Retry options with every field known, and delays in milliseconds. */
export interface RetryPolicy {
  readonly maxAttempts: number;
  readonly backoff: Backoff;
  readonly baseDelay: number;
  readonly maxDelay: number;
}

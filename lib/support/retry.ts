import { z } from 'zod';
import { LIMITS } from '../contracts/limits';
import type { RetryPolicy } from '../contracts/retry';
import { duration } from './duration';
import { integer, optionsObject } from './parse';

export const DEFAULT_RETRY: RetryPolicy = {
  maxAttempts: 3,
  backoff: 'exponential',
  baseDelay: 2000,
  maxDelay: 3_600_000,
};

/** A retry policy as a worker applies it. */
export interface Budget extends RetryPolicy {
  /** How many runs there may be if each vanishes with its worker. It is `maxAttempts` unless it is given. */
  readonly maxLostRuns?: number;
}

const DEFAULT_JOB_LOST_RUNS = 3;

export const retryOptions = optionsObject({
  maxAttempts: integer(1, LIMITS.int32 - 1).optional(),
  backoff: z.enum(['fixed', 'exponential', 'exponentialWithJitter']).optional(),
  baseDelay: duration().optional(),
  maxDelay: duration().optional(),
});

/** Fills the gaps of `retry` from `defaults`. A default cap never cuts a `baseDelay` that was asked for. */
export function completeRetry(retry: Partial<RetryPolicy> | undefined, defaults: RetryPolicy): RetryPolicy {
  return {
    maxAttempts: retry?.maxAttempts ?? defaults.maxAttempts,
    backoff: retry?.backoff ?? defaults.backoff,
    baseDelay: retry?.baseDelay ?? defaults.baseDelay,
    maxDelay: retry?.maxDelay ?? Math.max(defaults.maxDelay, retry?.baseDelay ?? 0),
  };
}

/** A job ends at its first error by default, but a lost worker is seldom its fault. A given `maxAttempts` counts both. */
export function completeJobRetry(jobRetry: Partial<RetryPolicy> | undefined, retry: RetryPolicy): Budget {
  const policy = completeRetry(jobRetry, { ...retry, maxAttempts: 1 });
  return jobRetry?.maxAttempts === undefined ? { ...policy, maxLostRuns: DEFAULT_JOB_LOST_RUNS } : policy;
}

/** The wait in milliseconds after attempt number `attempt` has failed. Jitter picks from the upper half of the wait. */
export function retryDelay(policy: Omit<RetryPolicy, 'maxAttempts'>, attempt: number): number {
  // The exponent is bounded because zero times Infinity is NaN.
  const factor = policy.backoff === 'fixed' ? 1 : 2 ** Math.min(attempt - 1, 64);
  const delay = Math.min(policy.baseDelay * factor, policy.maxDelay);
  return policy.backoff === 'exponentialWithJitter' ? Math.round(delay * (0.5 + Math.random() / 2)) : delay;
}

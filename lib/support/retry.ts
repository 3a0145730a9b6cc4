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
  /** How many runs a message may have when each is lost with its worker. Default: `maxAttempts`. */
  readonly maxLostRuns?: number;
}

const DEFAULT_JOB_LOST_RUNS = 3;

export const retryOptions = optionsObject({
  maxAttempts: integer(1, LIMITS.int32 - 1).optional(),
  backoff: z.enum(['fixed', 'exponential', 'exponentialWithJitter']).optional(),
  baseDelay: duration().optional(),
  maxDelay: duration().optional(),
});

/** Fills the gaps of `retry` from `defaults`. A default `maxDelay` is raised to a longer `baseDelay` that was given. */
export function completeRetry(retry: Partial<RetryPolicy> | undefined, defaults: RetryPolicy): RetryPolicy {
  return {
    maxAttempts: retry?.maxAttempts ?? defaults.maxAttempts,
    backoff: retry?.backoff ?? defaults.backoff,
    baseDelay: retry?.baseDelay ?? defaults.baseDelay,
    maxDelay: retry?.maxDelay ?? Math.max(defaults.maxDelay, retry?.baseDelay ?? 0),
  };
}

/**
 * The policy of jobs that have no `retry`. By default a job ends at its first error, but runs again after a lost
 * worker, which is seldom the job's fault. If `jobRetry` gives `maxAttempts`, errors and lost runs both count against
 * it.
 */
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

import type { ErrorInfo } from '../contracts/error-info';
import type { RetryPolicy } from '../contracts/retry';
import { describeError } from '../support/describe-error';
import { requestedRetry } from '../support/handler-errors';
import { retryDelay } from '../support/retry';

/** How the run of a claim ended. */
export type Completion =
  | { readonly kind: 'returned'; readonly value: unknown }
  /**
   * With `isFinal`, another attempt would do harm, whatever the error says. With `isShared`, another message of the same
   * batch may have caused the error, so the error cannot forbid this message's retry.
   */
  | { readonly kind: 'threw'; readonly error: unknown; readonly isFinal?: boolean; readonly isShared?: boolean }
  | { readonly kind: 'snoozed'; readonly error: Error; readonly delay: number }
  | { readonly kind: 'cancelled'; readonly hasRun: boolean }
  /** The worker gives the message back, due at its old time or after `delay`. */
  | { readonly kind: 'released'; readonly delay?: number }
  /** The message's last attempt vanished with its worker. This claim only records the failure, and is no attempt. */
  | { readonly kind: 'exhausted'; readonly error: Error };

/** The state that a worker asks for. */
export interface Verdict {
  readonly state: 'New' | 'Succeeded' | 'Failed' | 'Cancelled';
  /** Whether the attempt is given back. */
  readonly refund: boolean;
  /** For New: milliseconds until it is due, or null to keep its due time. */
  readonly delay: number | null;
  readonly error: ErrorInfo | null;
}

/** Decides what follows attempt number `attempt`. */
export function judge(completion: Completion, attempt: number, retry: RetryPolicy): Verdict {
  switch (completion.kind) {
    case 'returned':
      return { state: 'Succeeded', refund: false, delay: null, error: null };
    case 'snoozed':
    case 'released':
      return { state: 'New', refund: true, delay: completion.delay ?? null, error: null };
    case 'cancelled':
      return { state: 'Cancelled', refund: !completion.hasRun, delay: null, error: null };
    case 'exhausted': {
      const { name, message } = completion.error;
      return { state: 'Failed', refund: true, delay: null, error: { name, message } };
    }
    case 'threw': {
      const error = describeError(completion.error);
      const requested = requestedRetry(completion.error);
      if (completion.isFinal || (requested === 'stop' && !completion.isShared) || attempt >= retry.maxAttempts)
        return { state: 'Failed', refund: false, delay: null, error };
      return {
        state: 'New',
        refund: false,
        delay: typeof requested === 'number' ? requested : retryDelay(retry, attempt),
        error,
      };
    }
  }
}

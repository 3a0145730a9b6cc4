import { setTimeout as sleep } from 'node:timers/promises';
import { MessagingError } from '../contracts/errors';
import { retryDelay } from './retry';
import { clearTimeout, setImmediate, setTimeout } from './timers';

/** Waits for the time to pass or the signal to abort, whichever is first. */
export async function pause(millis: number, signal?: AbortSignal): Promise<void> {
  await sleep(millis, undefined, { signal }).catch(() => undefined);
}

/** How many milliseconds to wait after one of the library's own operations has failed this many times in a row. */
export function failureBackoff(failures: number): number {
  return retryDelay({ backoff: 'exponentialWithJitter', baseDelay: 100, maxDelay: 5000 }, failures);
}

/** One of the library's own operations gave no answer in time. The operation may still take effect. */
export class DeadlineError extends MessagingError {
  override name = 'DeadlineError';
}

/** Rejects if `work` has not settled in time. The work itself goes on, so the caller must cut it off. */
export async function within<T>(millis: number, what: string, work: Promise<T>): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<never>((_, reject) => {
    const fail = (): void => reject(new DeadlineError(`${what} gave no answer in ${millis} ms`));
    // After the event loop was blocked, timers fire before sockets are read, and the answer may be waiting in a socket.
    // `setImmediate` lets the sockets be read first.
    timer = setTimeout(() => setImmediate(fail), millis);
  });
  try {
    return await Promise.race([work, deadline]);
  } finally {
    clearTimeout(timer);
  }
}

// A clock for tests of what a worker does over a long time, such as backing off during an outage.
//
// The clock runs at the real rate, so the worker can talk to a real database. While a test calls `skipIdleTime`, the
// clock also jumps to the next timer whenever the process has nothing to do and expects no answer from the database.
// Every timer still fires, in order, so a minute holds the same retries, log lines and CPU time as a real minute. A
// process that spins is never idle, and skips nothing. The database's own clock is not moved.
//
// Import this file before 'typeorm-outbox'. The library takes its timers from Node's modules as it loads, so that an
// application's fake timers cannot stop a worker. The mocks below lead those modules to the globals, which jest fakes.
import type { DatabaseProxy } from './proxy';

const LONGEST_JUMP_MS = 100;

const realSleep = jest.requireActual<typeof import('node:timers/promises')>('node:timers/promises').setTimeout;
const realPerformance = jest.requireActual<typeof import('node:perf_hooks')>('node:perf_hooks').performance;

jest.mock('node:timers', () => ({
  ...jest.requireActual('node:timers'),
  setTimeout: (...args: Parameters<typeof setTimeout>) => setTimeout(...args),
  clearTimeout: (timer: NodeJS.Timeout) => clearTimeout(timer),
}));
jest.mock('node:timers/promises', () => ({ ...jest.requireActual('node:timers/promises'), setTimeout: sleep }));
jest.mock('node:perf_hooks', () => ({
  ...jest.requireActual('node:perf_hooks'),
  performance: { now: () => performance.now() },
}));

/** Node's promised `setTimeout`, on the global timers. */
function sleep<T>(millis: number, value?: T, { signal }: { signal?: AbortSignal } = {}): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => {
      clearTimeout(timer);
      reject(signal!.reason);
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener('abort', abort);
      resolve(value);
    }, millis);
    signal?.addEventListener('abort', abort, { once: true });
  });
}

/** Puts the rest of the test on the controlled clock. Call it before the test makes a host or a connection. */
export function controlClock(harness: { onCleanup(cleanup: () => unknown): void }) {
  jest.useFakeTimers({ advanceTimers: true, doNotFake: ['nextTick', 'queueMicrotask', 'setImmediate'] });
  harness.onCleanup(() => jest.useRealTimers());
  return { skipIdleTime };
}

/** Resolves when this much time has passed on the clock. The worker must reach the database through `proxy`. */
async function skipIdleTime(millis: number, proxy: DatabaseProxy): Promise<void> {
  let hasPassed = false;
  setTimeout(() => (hasPassed = true), millis);
  // Bytes on their way between the client and the proxy look like idleness. Short jumps keep that error small.
  const ticker = setInterval(() => undefined, LONGEST_JUMP_MS);
  while (!hasPassed) {
    if ((await isIdle(proxy)) && !hasPassed) jest.advanceTimersToNextTimer();
  }
  clearInterval(ticker);
}

/** Watches the event loop and the database's connections for a moment of real time. */
async function isIdle(proxy: DatabaseProxy): Promise<boolean> {
  const awaitedReply = proxy.awaitsReply();
  const before = realPerformance.eventLoopUtilization();
  await realSleep(2);
  const { utilization } = realPerformance.eventLoopUtilization(before);
  return utilization < 0.25 && !awaitedReply && !proxy.awaitsReply();
}

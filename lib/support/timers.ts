import { performance } from 'node:perf_hooks';
import timers from 'node:timers';

// The real timers, which a test's fake timers do not replace. A worker talks to a real database, so its deadlines must
// keep real time.
export const { setTimeout, clearTimeout, setImmediate } = timers;

/** Milliseconds on a clock that never jumps. */
export const now: () => number = performance.now.bind(performance);

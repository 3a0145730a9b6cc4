/// <reference lib="esnext.disposable" preserve="true" />
import { BehaviorSubject, type Observable } from 'rxjs';
import { z } from 'zod';
import type { Duration } from '../contracts/duration';
import type { ErrorInfo } from '../contracts/error-info';
import { ConfigurationError } from '../contracts/errors';
import type { Logger } from '../contracts/logger';
import { describeError } from '../support/describe-error';
import { timerDuration } from '../support/duration';
import { loggerOption } from '../support/logger';
import { callback, optionsObject, parseOrThrow } from '../support/parse';
import { isCleanAbort, summarise } from './failure';
import { Lifecycle } from './lifecycle';

/** Options of a {@link JobWorker}. */
export interface JobWorkerOptions {
  /**
   * The pause from the end of one run to the start of the next. With 0, runs happen only at start and on `trigger()`.
   */
  period: Duration;
  /** The work of one run. Leave it out in a subclass that overrides `process`. */
  process?: (signal: AbortSignal) => unknown;
  /** Names the worker in the log. Default: the name of its class. */
  name?: string;
  /** Where errors go. Default: the console. */
  logger?: Logger;
  /** Gets what a run threw, after that was logged. The hook is not awaited, so it can safely await `stop()`. */
  onError?: (error: unknown) => unknown;
  /** Gets the state after each run, failed or not. The hook is not awaited, so it can safely await `stop()`. */
  onRunFinished?: (state: JobWorkerState) => unknown;
}

/** A snapshot of a {@link JobWorker}. */
export interface JobWorkerState {
  readonly status: 'stopped' | 'running' | 'waiting';
  /** Finished runs, the failed ones included. */
  readonly runCount: number;
  readonly failureCount: number;
  readonly lastStartedAt?: Date;
  readonly lastFinishedAt?: Date;
  readonly lastDurationMs?: number;
  /** The error of the last finished run; undefined if that run succeeded. */
  readonly lastError?: ErrorInfo;
  /** When the next run starts. Undefined during a run, once stopped, and while only a trigger can start a run. */
  readonly nextRunAt?: Date;
}

const periodOption = timerDuration();

const optionsSchema = optionsObject({
  period: periodOption,
  process: callback<NonNullable<JobWorkerOptions['process']>>().optional(),
  name: z.string().min(1).optional(),
  logger: loggerOption,
  onError: callback<NonNullable<JobWorkerOptions['onError']>>().optional(),
  onRunFinished: callback<NonNullable<JobWorkerOptions['onRunFinished']>>().optional(),
});

/**
 * Runs `process` at start, then `period` after each run ends, and on `trigger()`. Runs never overlap, and a run that
 * fails does not end the worker. It runs in this process only, and stores nothing in the database.
 *
 * @example
 * ```ts
 * const cleanup = new JobWorker({ period: '15m', process: (signal) => removeOldFiles(signal) });
 * await cleanup.start();
 * ```
 */
export class JobWorker implements AsyncDisposable {
  readonly #options: z.output<typeof optionsSchema>;
  readonly #lifecycle = new Lifecycle();
  readonly #state = new BehaviorSubject<JobWorkerState>(
    Object.freeze({ status: 'stopped', runCount: 0, failureCount: 0 }),
  );
  #period: number;
  #triggered = false;
  /** The wait in progress. `since` is monotonic, so a change of the system clock cannot stretch it. */
  #wait: { readonly since: number; readonly end: () => void; cancel?: () => void } | undefined;

  /** The worker's name in the log. */
  readonly name: string;

  /** Emits the current state on subscription, then every change. */
  readonly state$: Observable<JobWorkerState> = this.#state.asObservable();

  constructor(options: JobWorkerOptions) {
    this.#options = parseOrThrow(optionsSchema, options, 'JobWorker options');
    this.#period = this.#options.period;
    this.name = this.#options.name ?? (new.target.name || 'JobWorker');
  }

  /** A snapshot, which later runs do not change. */
  get state(): JobWorkerState {
    return this.#state.value;
  }

  /** The pause between runs, read as milliseconds. A new value applies to the wait in progress. */
  get period(): number {
    return this.#period;
  }

  set period(value: Duration) {
    this.#period = parseOrThrow(periodOption, value, `The period of worker ${this.name}`);
    if (this.#wait) this.#update({ nextRunAt: this.#setTimer() });
  }

  /** Begins the first run and does not wait for it. Does nothing if the worker is started already. */
  async start(): Promise<void> {
    if (!this.#options.process && this.process === JobWorker.prototype.process) {
      throw new ConfigurationError(`Worker ${this.name} has no work: give the option process, or override process().`);
    }
    this.#lifecycle.start((signal) => this.#loop(signal));
  }

  /** Aborts the signal at once, then waits for the run in progress. The worker can be started again. */
  stop(): Promise<void> {
    this.#wait?.end();
    return this.#lifecycle.stop();
  }

  /** Asks for a run now. All the triggers during a run are served by one more run. A stopped worker ignores it. */
  trigger(): void {
    if (this.#triggered) return;
    this.#triggered = true;
    if (this.#wait) this.#update({ nextRunAt: this.#setTimer() });
  }

  /** Stops the worker at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** The work of one run, for a subclass to override. `signal` aborts when the worker is told to stop. */
  protected process(signal: AbortSignal): unknown {
    return this.#options.process?.(signal);
  }

  async #loop(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      this.#triggered = false;
      const startedAt = performance.now();
      this.#update({ status: 'running', lastStartedAt: new Date(), nextRunAt: undefined });
      let failure: { error: unknown } | undefined;
      try {
        await this.process(signal);
      } catch (error) {
        if (isCleanAbort(error, signal)) break;
        failure = { error };
      }
      // The wait begins before any listener is told, so that a listener can trigger a run, stop or change the period.
      const wait = signal.aborted ? undefined : this.#beginWait();
      this.#finishRun(performance.now() - startedAt, failure);
      await wait;
    }
    if (this.state.status !== 'stopped') this.#update({ status: 'stopped', nextRunAt: undefined });
  }

  #finishRun(lastDurationMs: number, failure: { error: unknown } | undefined): void {
    const { logger, onError, onRunFinished } = this.#options;
    this.#update({
      status: this.#wait ? 'waiting' : 'stopped',
      runCount: this.state.runCount + 1,
      failureCount: this.state.failureCount + (failure ? 1 : 0),
      lastFinishedAt: new Date(),
      lastDurationMs,
      lastError: failure && describeError(failure.error),
      nextRunAt: this.#setTimer(),
    });
    if (failure) {
      logger.error(`A run of worker ${this.name} failed: ${summarise(failure.error)}`);
      void this.#callHook('onError', () => onError?.(failure.error));
    }
    void this.#callHook('onRunFinished', () => onRunFinished?.(this.state));
  }

  #beginWait(): Promise<void> {
    return new Promise((resolve) => {
      const end = (): void => {
        this.#wait?.cancel?.();
        this.#wait = undefined;
        resolve();
      };
      this.#wait = { since: performance.now(), end };
    });
  }

  /** Sets the timer that ends the wait in progress, in place of any earlier timer, and returns when it will fire. */
  #setTimer(): Date | undefined {
    const wait = this.#wait;
    wait?.cancel?.();
    if (!wait || (this.#period === 0 && !this.#triggered)) return undefined;
    // A trigger goes through a timer too: a run that triggers itself must not starve the event loop.
    const delay = this.#triggered ? 0 : Math.max(0, Math.ceil(this.#period - (performance.now() - wait.since)));
    // The current clearTimeout is captured, because a test may turn fake timers on or off before the wait ends.
    wait.cancel = clearTimeout.bind(undefined, setTimeout(wait.end, delay));
    return new Date(Date.now() + delay);
  }

  async #callHook(name: string, hook: () => unknown): Promise<void> {
    try {
      await hook();
    } catch (error) {
      this.#options.logger.error(`${name} of worker ${this.name} failed: ${summarise(error)}`);
    }
  }

  #update(change: Partial<JobWorkerState>): void {
    this.#state.next(Object.freeze({ ...this.state, ...change }));
  }
}

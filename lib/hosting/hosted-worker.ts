/// <reference lib="esnext.disposable" preserve="true" />
import { Subject, type Observable } from 'rxjs';
import { z } from 'zod';
import type { Duration } from '../contracts/duration';
import type { Logger } from '../contracts/logger';
import { timerDuration } from '../support/duration';
import { loggerOption } from '../support/logger';
import { optionsObject, parseOrThrow } from '../support/parse';
import { isCleanAbort, summarise } from './failure';
import { Lifecycle } from './lifecycle';

/** Options of a {@link HostedWorker}. */
export interface HostedWorkerOptions {
  /** Names the worker in the log. Default: the name of its class. */
  name?: string;
  /** Where errors go. Default: the console. */
  logger?: Logger;
}

const optionsSchema = optionsObject({ name: z.string().min(1).optional(), logger: loggerOption });
const waitSchema = timerDuration();

/**
 * A background task with a loop of its own. An error that escapes `execute` ends the worker, and stops its host.
 *
 * @example
 * ```ts
 * class Heartbeat extends HostedWorker {
 *   protected async execute(signal: AbortSignal): Promise<void> {
 *     while (await this.wait('5s')) await ping(signal);
 *   }
 * }
 * ```
 */
export abstract class HostedWorker implements AsyncDisposable {
  readonly #logger: Logger;
  readonly #lifecycle = new Lifecycle();
  readonly #failures = new Subject<unknown>();
  /** Aborted whenever `execute` is not meant to be running. */
  #signal = AbortSignal.abort();

  /** The worker's name in the log. */
  readonly name: string;

  /** Emits the error that escaped `execute`, after it was logged. */
  readonly failure$: Observable<unknown> = this.#failures.asObservable();

  constructor(options: HostedWorkerOptions = {}) {
    const { name, logger } = parseOrThrow(optionsSchema, options, 'HostedWorker options');
    this.name = name ?? (new.target.name || 'HostedWorker');
    this.#logger = logger;
  }

  /** Calls `execute` and does not wait for it. Does nothing if the worker is running already. */
  async start(): Promise<void> {
    this.#lifecycle.start((signal) => this.#run(signal));
  }

  /** Aborts the signal at once, then waits for `execute` to end. The worker can be started again. */
  stop(): Promise<void> {
    return this.#lifecycle.stop();
  }

  /** Stops the worker at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** All that the worker does between its start and its stop. It should return soon after `signal` aborts. */
  protected abstract execute(signal: AbortSignal): Promise<void>;

  /** Resolves with true after `duration`, or with false as soon as the worker is told to stop. */
  protected async wait(duration: Duration): Promise<boolean> {
    const millis = parseOrThrow(waitSchema, duration, `The wait of worker ${this.name}`);
    const signal = this.#signal;
    if (signal.aborted) return false;
    return new Promise((resolve) => {
      const end = (): void => {
        clearTimeout(timer);
        signal.removeEventListener('abort', end);
        resolve(!signal.aborted);
      };
      const timer = setTimeout(end, millis);
      signal.addEventListener('abort', end);
    });
  }

  async #run(signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    this.#signal = signal;
    let failure: { error: unknown } | undefined;
    try {
      await this.execute(signal);
    } catch (error) {
      if (!isCleanAbort(error, signal)) failure = { error };
    }
    // If execute() ended by itself, stop the worker. That ends any wait() it left pending, and lets start() work again.
    if (!signal.aborted) void this.#lifecycle.stop();
    if (failure) {
      this.#logger.error(`Worker ${this.name} failed and has ended: ${summarise(failure.error)}`);
      this.#failures.next(failure.error);
    }
  }
}

/// <reference lib="esnext.disposable" preserve="true" />
import { once } from 'node:events';
import { Subscription } from 'rxjs';
import type { z } from 'zod';
import { ConfigurationError } from '../contracts/errors';
import type { Logger } from '../contracts/logger';
import { loggerOption } from '../support/logger';
import { callback, optionsObject, parseOrThrow } from '../support/parse';
import { quote } from '../support/text';
import { summarise } from './failure';
import { HostedWorker } from './hosted-worker';
import { Lifecycle } from './lifecycle';
import { holdProcess } from './shutdown-signals';
import { withStopClock } from './stop-clock';

/** Anything that a host can run: a worker, messaging, or an object of your own. A returned promise is awaited. */
export interface HostedService {
  start(): unknown;
  stop(): unknown;
}

/** A class of {@link HostedService}. Its constructor may take arguments if the host has `resolve`. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- containers type their tokens this way
export type HostedServiceClass = new (...args: any[]) => HostedService;

/** Options of {@link createHost}. */
export interface HostOptions {
  /**
   * Gives the instance of an added class, or a promise of it, for dependency injection. It is called just before that
   * service starts. Default: `new type()`.
   *
   * @example
   * ```ts
   * declare const container: { get(type: HostedServiceClass): HostedService };
   * await createHost({ resolve: (type) => container.get(type) }).add(CleanupWorker).run();
   * ```
   */
  resolve?: (type: HostedServiceClass) => unknown;
  /** Where errors go. Default: the console. */
  logger?: Logger;
}

/** Starts services in order and stops them in reverse. */
export interface Host extends AsyncDisposable {
  /**
   * Adds a service, as an instance or a class. Call it before the host starts.
   *
   * @example
   * ```ts
   * const host = createHost().add(messaging).add(CleanupWorker);
   * ```
   */
  add(service: HostedService | HostedServiceClass): this;
  /** Starts each service in turn. If one fails, the host stops those that had started, and rejects with the error. */
  start(): Promise<void>;
  /**
   * Stops each started service, the last one first. If one fails to stop, the host logs the error, sets the exit code
   * to 1, and still stops the rest.
   */
  stop(): Promise<void>;
  /**
   * Starts the services, and keeps the process alive until SIGINT, SIGTERM, a call of `stop()` or the failure of a
   * `HostedWorker`. Resolves when the services have stopped.
   *
   * @example
   * ```ts
   * await createHost().add(messaging).run();
   * await dataSource.destroy();
   * ```
   */
  run(): Promise<void>;
}

const optionsSchema = optionsObject({
  resolve: callback<NonNullable<HostOptions['resolve']>>().optional(),
  logger: loggerOption,
});

/**
 * Creates a host for the workers of one process.
 *
 * @example
 * ```ts
 * await createHost().add(messaging).add(CleanupWorker).run();
 * ```
 */
export function createHost(options: HostOptions = {}): Host {
  return new ServiceHost(parseOrThrow(optionsSchema, options, 'createHost options'));
}

class ServiceHost implements Host {
  readonly #options: z.output<typeof optionsSchema>;
  readonly #entries: (HostedService | HostedServiceClass)[] = [];
  readonly #lifecycle = new Lifecycle();
  #started: Promise<void> = Promise.resolve();

  constructor(options: z.output<typeof optionsSchema>) {
    this.#options = options;
  }

  add(service: HostedService | HostedServiceClass): this {
    if (!isService(service) && !(typeof service === 'function' && service.prototype)) {
      throw new ConfigurationError(
        `host.add takes an object with start() and stop(), or its class, not ${quote(service)}.`,
      );
    }
    if (this.#lifecycle.started) {
      throw new ConfigurationError(`The host has started already: add ${nameOf(service)} before start() or run().`);
    }
    if (this.#entries.includes(service)) {
      throw new ConfigurationError(`${nameOf(service)} was added to the host twice: add it once.`);
    }
    this.#entries.push(service);
    return this;
  }

  start(): Promise<void> {
    if (!this.#lifecycle.started) {
      this.#started = new Promise((resolve, reject) => {
        this.#lifecycle.start((signal) => this.#serve(signal, resolve).catch(reject));
      });
    }
    return this.#started;
  }

  stop(): Promise<void> {
    return this.#lifecycle.stop();
  }

  async run(): Promise<void> {
    const release = holdProcess(() => void this.stop());
    try {
      await Promise.all([this.start(), this.#lifecycle.ended]);
    } catch (error) {
      process.exitCode = 1;
      throw error;
    } finally {
      release();
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** Starts the services, waits for `signal`, and stops them. Rejects only if a service fails to start. */
  async #serve(signal: AbortSignal, onStarted: () => void): Promise<void> {
    const running: HostedService[] = [];
    const subscriptions = new Subscription();
    // Once this signal is aborted, the host may have been started again, and stop() would stop that later start.
    const stopUnlessStopped = (): void => {
      if (!signal.aborted) void this.stop();
    };
    try {
      for (const entry of this.#entries) {
        if (signal.aborted) break;
        const service = isService(entry) ? entry : await this.#instantiate(entry);
        if (signal.aborted) break;
        if (service instanceof HostedWorker) {
          const subscription = service.failure$.subscribe(() => {
            this.#fail(`The host is stopping because worker ${service.name} failed.`);
            stopUnlessStopped();
          });
          subscriptions.add(subscription);
        }
        await service.start();
        running.push(service);
      }
      onStarted();
      if (!signal.aborted) await once(signal, 'abort');
    } finally {
      stopUnlessStopped();
      await withStopClock(async () => {
        for (const service of running.reverse()) await this.#stopService(service);
      });
      subscriptions.unsubscribe();
    }
  }

  async #instantiate(type: HostedServiceClass): Promise<HostedService> {
    const { resolve } = this.#options;
    const service: unknown = resolve ? await resolve(type) : new type();
    if (isService(service)) return service;
    throw new ConfigurationError(
      `${nameOf(type)} gave ${quote(service)}; the host needs an object with start() and stop().`,
    );
  }

  async #stopService(service: HostedService): Promise<void> {
    try {
      await service.stop();
    } catch (error) {
      this.#fail(`${nameOf(service)} failed to stop: ${summarise(error)}`);
    }
  }

  #fail(message: string): void {
    this.#options.logger.error(message);
    process.exitCode = 1;
  }
}

function isService(value: unknown): value is HostedService {
  const service = value as Partial<HostedService> | null | undefined;
  return typeof service?.start === 'function' && typeof service.stop === 'function';
}

function nameOf(service: HostedService | HostedServiceClass): string {
  const { name } = service as { name?: unknown };
  return typeof name === 'string' && name ? name : (service.constructor?.name ?? 'A service');
}

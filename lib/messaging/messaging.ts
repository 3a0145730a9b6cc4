import type { Observable } from 'rxjs';
import { Admin } from '../admin/admin';
import type { Health, HealthOptions } from '../admin/health';
import type { JobDefinition } from '../contracts/definition';
import type { MessagingEvent } from '../contracts/events';
import type { IJobScheduler, JobScheduler } from '../contracts/jobs';
import type { HandlerSource, MessagingOptions } from '../contracts/options';
import type { IMessageDispatcher, IMessageQueue, MessageQueue } from '../contracts/queue';
import type { TransactionScope } from '../contracts/transaction-scope';
import { Announcer } from '../enqueue/announcer';
import { Writer, type Outbox } from '../enqueue/writer';
import { EventQueue } from '../events/queue';
import type { HandlerServices } from '../handlers/attempt';
import { findHandlers } from '../handlers/discovery';
import { Dispatcher } from '../handlers/dispatcher';
import { Registry } from '../handlers/registry';
import { SCHEMA_VERSION } from '../storage/schema-version';
import { Mutex } from '../support/mutex';
import { Reporter } from '../support/reporter';
import { resolveSettings } from '../support/settings';
import { within } from '../support/waiting';
import { transactionFinder } from '../typeorm/caller-transaction';
import { primaryManager } from '../typeorm/data-source';
import { watchTransactions } from '../typeorm/transaction-watch';
import { Worker, type ExtensionsFactory, type WorkerStatus } from '../worker/worker';
import { WorkflowScheduler } from '../workflows/scheduler';
import { createAdmin } from './create-admin';
import { dialectOf } from './dialects';
import { FEATURES } from './features';
import { expandGlobs } from './handler-globs';
import { freeInstanceId, takeDefaultInstanceId } from './instance-id';
import { resultOf, type ResultOptions } from './result-of';
import { checkWiring, warnOfSharedSchema, warnOfWiring } from './wiring-checks';

/** Lets the testing kit reach the store of a host, which has no public member for that. */
export const outboxes = new WeakMap<Messaging, Outbox>();

/** One host's access to the transport: a web host that only enqueues, or a worker that also consumes. */
export class Messaging implements AsyncDisposable {
  /** Runs handlers in this process, with no row. */
  readonly dispatcher: IMessageDispatcher;
  /** Queries and actions for operators. */
  readonly admin: Admin;
  /** The events of this host's worker, such as the start and the end of each attempt. */
  readonly events$: Observable<MessagingEvent>;
  readonly #outbox: Outbox;
  readonly #reporter: Reporter;
  readonly #services: HandlerServices;
  #registry: Promise<Registry> | undefined;
  #definitions: Registry['definitions'] | undefined;
  #worker: Worker | undefined;
  /** The worker that exists only for the time of a drain, on a host that is not started. */
  #drainer: Worker | undefined;
  #stopsAsked = 0;
  /** Lets one `start()`, `stop()` or drain of a host that is not started run at a time. */
  readonly #changes = new Mutex();

  /** Use {@link createMessaging}. */
  constructor(options: MessagingOptions) {
    const settings = resolveSettings(options);
    const { dataSource, handlers } = settings;
    const store = dialectOf(dataSource.options.type).createStore(dataSource, settings.schema);
    this.#reporter = new Reporter(settings.logger);
    const announcer = new Announcer(store, settings, this.#reporter);
    const outbox: Outbox = { settings, store, announcer, handled: (name) => this.#definitions?.get(name) };
    this.#outbox = outbox;
    outboxes.set(this, outbox);
    this.#services = {
      settings,
      manager: () => primaryManager(dataSource),
      queue: (scope, inherited) => new EventQueue(this.#writerIn(scope), inherited),
      jobs: (scope, inherited) => new WorkflowScheduler(this.#writerIn(scope), inherited),
    };
    warnOfSharedSchema(settings);
    // Files are loaded asynchronously. So if any handler is given by a glob, only the others can be checked now.
    if (handlers.some((source) => typeof source === 'string')) findHandlers(handlers);
    else this.#registry = Promise.resolve(this.#createRegistry(handlers));
    this.dispatcher = new Dispatcher(outbox, this.#reporter, this.#services, () => this.#loadRegistry());
    this.admin = createAdmin(
      outbox,
      () => this.jobs('autocommit'),
      () => this.status(),
    );
    this.events$ = this.#reporter.events.asObservable();
    watchTransactions(dataSource);
  }

  /**
   * Gives a queue that writes in the given transaction. With no argument, the queue joins the transaction that the
   * option `currentManager` gives.
   *
   * @example
   * ```ts
   * await dataSource.transaction(async (tx) => {
   *   await tx.update(Order, orderId, { confirmed: true });
   *   await messaging.queue(tx).enqueue(OrderPlaced, { orderId });
   * });
   * ```
   */
  queue(scope?: TransactionScope): MessageQueue;
  /**
   * Mocking libraries take their type from the last overload. This overload lets a mocked queue leave out `publish`.
   */
  queue(scope?: TransactionScope): IMessageQueue;
  queue(scope?: TransactionScope): MessageQueue {
    return new EventQueue(this.#writerIn(scope));
  }

  /**
   * Gives a job scheduler, which finds its transaction as {@link queue} does.
   *
   * @example
   * ```ts
   * await messaging.jobs(tx).schedule(SendInvoice, { orderId });
   * ```
   */
  jobs(scope?: TransactionScope): JobScheduler;
  /**
   * Mocking libraries take their type from the last overload. This overload lets a mocked scheduler leave out `signal`.
   */
  jobs(scope?: TransactionScope): IJobScheduler;
  jobs(scope?: TransactionScope): JobScheduler {
    return new WorkflowScheduler(this.#writerIn(scope));
  }

  /**
   * Waits for a job or a workflow to end, on any host, and resolves with its result. Rejects with `JobFailedError` if
   * it fails or is cancelled, with `WaitTimeoutError` after `timeout` (30 s by default), and at once for an unknown id.
   *
   * @example
   * ```ts
   * const id = await messaging.jobs('autocommit').schedule(SendInvoice, { orderId });
   * const invoiceNumber = await messaging.resultOf(SendInvoice, id, { timeout: '1m' });
   * ```
   */
  resultOf<Result>(job: JobDefinition<unknown, unknown, Result>, id: string, options?: ResultOptions): Promise<Result> {
    return resultOf(this.admin, job, id, options) as Promise<Result>;
  }

  /**
   * Creates or upgrades the tables. Any number of hosts may migrate at once.
   *
   * @example
   * ```ts
   * await dataSource.initialize();
   * await messaging.migrate();
   * ```
   */
  migrate(): Promise<void> {
    return this.#outbox.store.schema.migrate(SCHEMA_VERSION);
  }

  /**
   * Checks the schema's version and starts the consumers, if there are any. It changes no table's definition.
   *
   * @example
   * ```ts
   * const worker = createMessaging({ dataSource, handlers, consumers: { default: {} } });
   * await worker.start();
   * ```
   */
  start(): Promise<void> {
    return this.#changes.run(() => this.#start());
  }

  /**
   * Stops claiming, gives handlers `shutdownTimeout` to finish, and releases the remaining messages. The host can be
   * started again.
   *
   * @example
   * ```ts
   * await messaging.stop();
   * await dataSource.destroy();
   * ```
   */
  stop(): Promise<void> {
    this.#stopsAsked++;
    // start(), stop() and drain() run one at a time. Waiting for our turn would mean waiting for the whole backlog, so the
    // draining worker is stopped directly.
    void this.#drainer?.stop();
    return this.#changes.run(() => this.#stop());
  }

  /**
   * Runs every message that is due, and every message that those make due, and then resolves. A host that is not
   * started runs a worker just for that time. The call rejects if messages cannot be claimed or started, but not
   * because a handler fails.
   *
   * @example
   * ```ts
   * await messaging.queue('autocommit').enqueue(OrderPlaced, { orderId });
   * await messaging.drain();
   * ```
   */
  async drain(): Promise<void> {
    const stopsBefore = this.#stopsAsked;
    await this.#changes.idle();
    let drained: Promise<void> | undefined;
    if (this.#worker) return this.#worker.drain();
    await this.#changes.run(async () => {
      if (this.#stopsAsked > stopsBefore) return;
      // The host has been started meanwhile. Its drain is awaited outside the mutex, so that stop() need not wait for it.
      if (this.#worker) {
        drained = this.#worker.drain();
        return;
      }
      const worker = await this.#startWorker();
      this.#drainer = worker;
      try {
        if (this.#stopsAsked === stopsBefore) await worker?.drain();
      } finally {
        await worker?.stop();
        this.#drainer = undefined;
      }
    });
    return drained;
  }

  /** What the consumers are doing, or undefined if none is running. */
  status(): WorkerStatus | undefined {
    return this.#worker?.status();
  }

  /**
   * Checks the database, the lag and this host's consumers, for a probe.
   *
   * @example
   * ```ts
   * const { healthy, problems } = await messaging.health({ maxLag: '5m' });
   * if (!healthy) console.error(problems);
   * ```
   */
  health(options?: HealthOptions): Promise<Health> {
    return this.admin.health(options);
  }

  /** Stops at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  #writerIn(scope: TransactionScope | undefined): Writer {
    return new Writer(this.#outbox, transactionFinder(this.#outbox.settings, scope));
  }

  async #start(): Promise<void> {
    this.#worker ??= await this.#startWorker();
  }

  async #stop(): Promise<void> {
    await this.#worker?.stop();
    this.#worker = undefined;
  }

  async #startWorker(): Promise<Worker | undefined> {
    const { settings, store } = this.#outbox;
    const registry = await this.#loadRegistry();
    await within(settings.queryTimeout, 'The database', store.checkSchema());
    warnOfWiring(settings, registry);
    if (Object.keys(settings.consumers).length === 0) return undefined;
    const instanceId = settings.instanceId ?? takeDefaultInstanceId();
    const host = {
      ...this.#outbox,
      instanceId,
      registry,
      reporter: this.#reporter,
      handlerServices: this.#services,
    };
    const extensionsOf: ExtensionsFactory = (services) =>
      FEATURES.flatMap((feature) => feature.worker?.(services) ?? []);
    return Worker.start(host, extensionsOf, () => freeInstanceId(instanceId));
  }

  #loadRegistry(): Promise<Registry> {
    this.#registry ??= expandGlobs(this.#outbox.settings.handlers).then((sources) => this.#createRegistry(sources));
    return this.#registry;
  }

  #createRegistry(sources: readonly HandlerSource[]): Registry {
    const { settings } = this.#outbox;
    const registry = new Registry(findHandlers(sources), settings.resolve);
    checkWiring(settings, registry);
    this.#definitions = registry.definitions;
    return registry;
  }
}

/**
 * Checks the options and wires a host. It opens no connection and sets no timer; only `start()` does.
 *
 * @example
 * ```ts
 * const messaging = createMessaging({ dataSource, handlers: [ConfirmOrder], consumers: { default: {} } });
 * await messaging.migrate();
 * await messaging.start();
 * ```
 */
export function createMessaging(options: MessagingOptions): Messaging {
  return new Messaging(options);
}

import type { Observable } from 'rxjs';
import { Admin } from '../admin/admin';
import type { Health, HealthOptions } from '../admin/health';
import { expandGlobs, findHandlers } from '../consumer/discovery';
import { Dispatcher } from '../consumer/dispatcher';
import { Registry } from '../consumer/registry';
import type { HandlerServices } from '../consumer/run-handlers';
import type { MessagingEvent } from '../core/events';
import type { IJobScheduler } from '../core/job-contract';
import type { HandlerSource, MessagingOptions } from '../core/options';
import type { IMessageDispatcher, IMessageQueue } from '../core/queue-contract';
import { Reporter } from '../core/reporter';
import { resolveSettings } from '../core/settings';
import { within } from '../core/waiting';
import { ScopedScheduler } from '../jobs/scheduler';
import { Announcer } from '../outbox/announcer';
import { ScopedQueue } from '../outbox/queue';
import { watchTransactions } from '../outbox/transaction-watch';
import { Writer, type Outbox, type TransactionScope } from '../outbox/writer';
import { missingSchema, SCHEMA_VERSION } from '../storage/store';
import { dialectOf } from './dialects';
import { checkWiring, warnOfWiring } from './wiring-checks';
import { Worker, type WorkerStatus } from './worker';

/** How the testing kit reaches the store of a host, which has no public member for it. */
export const outboxes = new WeakMap<Messaging, Outbox>();

/** One host's access to the transport: a web host that only enqueues, or a worker that also consumes. */
export class Messaging implements AsyncDisposable {
  /** Runs handlers in this process, with no row. */
  readonly dispatcher: IMessageDispatcher;
  /** Queries and actions for operators. */
  readonly admin: Admin;
  /** What this host's worker does. */
  readonly events$: Observable<MessagingEvent>;
  readonly #outbox: Outbox;
  readonly #reporter: Reporter;
  readonly #services: HandlerServices;
  #registry: Promise<Registry> | undefined;
  #worker: Worker | undefined;
  /** Starts and stops take turns. Never rejects. */
  #lastChange: Promise<unknown> = Promise.resolve();

  /** Use {@link createMessaging}. */
  constructor(options: MessagingOptions) {
    const settings = resolveSettings(options);
    const { dataSource, handlers } = settings;
    const store = dialectOf(dataSource.options.type).createStore(dataSource, settings.schema);
    this.#reporter = new Reporter(settings.logger);
    const outbox = { settings, store, announcer: new Announcer(store, settings, this.#reporter) };
    this.#outbox = outbox;
    outboxes.set(this, outbox);
    this.#services = {
      settings,
      manager: () => dataSource.manager,
      queue: (scope, inherited) => new ScopedQueue(new Writer(outbox, scope), inherited),
      jobs: (scope, inherited) => new ScopedScheduler(new Writer(outbox, scope), inherited),
    };
    // Globs load later, so with any among the handlers only the rest can be checked now.
    if (handlers.some((source) => typeof source === 'string')) findHandlers(handlers);
    else this.#registry = Promise.resolve(this.#createRegistry(handlers));
    this.dispatcher = new Dispatcher(settings, store, this.#services, () => this.#loadRegistry());
    this.admin = new Admin({
      store: store.admin,
      settings,
      announce: (signals) => outbox.announcer.announce(signals),
      jobs: () => this.jobs('autocommit'),
      vitals: () => this.status(),
    });
    this.events$ = this.#reporter.events.asObservable();
    watchTransactions(dataSource);
  }

  /** A queue that writes in the given transaction. With no argument, it joins the one that `currentManager` gives. */
  queue(scope?: TransactionScope): IMessageQueue {
    return new ScopedQueue(new Writer(this.#outbox, scope));
  }

  /** A job scheduler, scoped as {@link queue} is. */
  jobs(scope?: TransactionScope): IJobScheduler {
    return new ScopedScheduler(new Writer(this.#outbox, scope));
  }

  /** Creates or upgrades the tables. Any number of hosts may call it at once. */
  migrate(): Promise<void> {
    return this.#outbox.store.schema.migrate(SCHEMA_VERSION);
  }

  /** Checks the schema's version and starts the consumers, if there are any. It changes no table's definition. */
  start(): Promise<void> {
    return this.#inTurn(() => this.#start());
  }

  /** Stops claiming, gives handlers `shutdownTimeout` to finish, and releases the rest. It can be started again. */
  stop(): Promise<void> {
    return this.#inTurn(() => this.#stop());
  }

  /**
   * Runs all that is due, and all that this makes due, then resolves. A host that is not started runs just that long.
   * It rejects if messages cannot be claimed or started, but not because a handler fails.
   */
  async drain(): Promise<void> {
    await this.#lastChange;
    if (this.#worker) return this.#worker.drain();
    await this.#inTurn(async () => {
      if (this.#worker) return this.#worker.drain();
      const worker = await this.#startWorker();
      try {
        await worker?.drain();
      } finally {
        await worker?.stop();
      }
    });
  }

  /** What the consumers are doing, or undefined if none is running. */
  status(): WorkerStatus | undefined {
    return this.#worker?.status();
  }

  /** Checks the database, the lag and this host's consumers, for a probe. */
  health(options?: HealthOptions): Promise<Health> {
    return this.admin.health(options);
  }

  /** Stops at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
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
    const version = await within(settings.queryTimeout, 'The database', store.schema.version());
    if (version < SCHEMA_VERSION) throw missingSchema(settings.schema, undefined, version);
    warnOfWiring(settings, registry);
    if (Object.keys(settings.consumers).length === 0) return undefined;
    return Worker.start({ ...this.#outbox, registry, reporter: this.#reporter, services: this.#services });
  }

  #inTurn(change: () => Promise<void>): Promise<void> {
    const turn = this.#lastChange.then(change);
    this.#lastChange = turn.catch(() => undefined);
    return turn;
  }

  #loadRegistry(): Promise<Registry> {
    this.#registry ??= expandGlobs(this.#outbox.settings.handlers).then((sources) => this.#createRegistry(sources));
    return this.#registry;
  }

  #createRegistry(sources: readonly HandlerSource[]): Registry {
    const { settings } = this.#outbox;
    const registry = new Registry(findHandlers(sources), settings.resolve);
    checkWiring(settings, registry);
    return registry;
  }
}

/** Checks the options and wires a host. It opens no connection and sets no timer; only `start()` does. */
export function createMessaging(options: MessagingOptions): Messaging {
  return new Messaging(options);
}

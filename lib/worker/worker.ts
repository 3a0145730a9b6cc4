import { randomUUID } from 'node:crypto';
import type { Subscription } from 'rxjs';
import type { ErrorInfo } from '../contracts/error-info';
import type { Route } from '../handlers/registry';
import { timeSpentStopping } from '../hosting/stop-clock';
import { CANCEL_NOTIFICATION, type Notification } from '../storage/notifications';
import { within } from '../support/waiting';
import { AttemptRefunds } from './attempt-refunds';
import { CancelRequests } from './cancel-requests';
import { Capacity } from './capacity';
import { ConnectionLender } from './connection-lender';
import { Consumer } from './consumer';
import type { ConsumerStatus } from './consumer-status';
import { detailsOf } from './details';
import type { Execution } from './execution';
import type { FeatureServices, HooksByRoute, RouteHooks, WorkerExtension } from './extension';
import { processIsolation } from './isolation';
import { Leases } from './leases';
import { Maintenance } from './maintenance';
import { MaintenanceElection } from './maintenance-election';
import { OlderWorkers } from './older-workers';
import { PREPARATION } from './preparation';
import { Quarantine } from './quarantine';
import { HostLimits } from './requirements';
import { retentionTasks } from './retention';
import type { RunServices } from './run-services';
import { RunWriter } from './run-writer';
import type { HostServices, WorkerServices } from './services';
import { Settler } from './settler';
import { refuseAccidentalSharing } from './shared-by-accident';
import { takeOver } from './takeover';
import { startingWorkers } from './test-seam';

/** After `shutdownTimeout`, how long the last writes may take. Whatever is left then is recovered when its lease expires. */
const LAST_WRITES_MS = 5000;
/**
 * The part of that time in which aborted handlers can return before their messages are released. Handlers also get at least
 * this long before they are aborted, even if services that the host stopped first have used up the `shutdownTimeout`.
 */
const WIND_DOWN_MS = 1000;

/** A snapshot of the consuming side of a host. */
export interface WorkerStatus {
  readonly instanceId: string;
  readonly consumers: readonly ConsumerStatus[];
  readonly leasesRenewedAt?: Date;
  /** Whether the last renewal failed. */
  readonly renewalFailing: boolean;
  /** Why a result that still waits could not be written, if there is one. */
  readonly settleError?: ErrorInfo;
}

/** Makes what the features add to a worker. */
export type ExtensionsFactory = (services: FeatureServices) => WorkerExtension[];

/** The consuming side of a host, from one `start()` to its `stop()`. It wires the parts together, and starts and stops them. */
export class Worker {
  private readonly services: RunServices<Execution>;
  private readonly extensions: readonly WorkerExtension[];
  private readonly consumers: readonly Consumer[];
  private readonly maintenance: Maintenance;
  private readonly runWriter: RunWriter;
  private readonly cancelRequests: CancelRequests;
  private readonly closing = new AbortController();
  private localNotifications: Subscription | undefined;
  private unsubscribeFromIsolation: (() => void) | undefined;
  private stopped: Promise<void> | undefined;

  private constructor(
    services: WorkerServices,
    extensionsOf: ExtensionsFactory,
    private readonly onClosed: () => void,
  ) {
    const { settings, store, registry, reporter, instanceId, handlerServices, workerStore, announcer } = services;
    const { connections } = workerStore;
    const capacity = Capacity.of(store.pool);
    const refunds = new AttemptRefunds();
    this.maintenance = new Maintenance(reporter, settings.lease);
    this.runWriter = new RunWriter(connections, settings.lease);
    this.extensions = extensionsOf({
      settings,
      instanceId,
      registry,
      reporter,
      connections,
      outbox: services,
      announce: (notifications) => announcer.announce(notifications),
      trigger: (task) => this.maintenance.trigger(task),
      claims: workerStore,
      runWriter: this.runWriter,
      handlerServices,
      lender: new ConnectionLender(capacity),
      refunds,
    });

    const gates = new Map(this.extensions.flatMap((extension) => [...(extension.gates ?? [])]));
    const isOnDemand = (route: Route): boolean => route.batch !== undefined || gates.has(route);
    const leases = new Leases<Execution>(services, capacity, () => void this.cancelRequests.serve());
    this.cancelRequests = new CancelRequests(services, capacity, () => leases.held());
    this.services = {
      ...services,
      capacity,
      leases,
      refunds,
      limits: new HostLimits([...registry.routes.values()], new Quarantine(processIsolation), isOnDemand),
      settler: new Settler(services, capacity),
      olderWorkers: new OlderWorkers(services),
      hooks: hooksOf(this.extensions),
    };
    this.consumers = Object.entries(settings.consumers).map(
      ([stream, ofConsumer]) => new Consumer(this.services, stream, ofConsumer, gates),
    );
  }

  /** Leaves nothing behind if it fails. `onClosed` is called then, or else when the worker has stopped. */
  static async start(host: HostServices, extensionsOf: ExtensionsFactory, onClosed: () => void): Promise<Worker> {
    const { instanceId, settings, store } = host;
    const { lease, queryTimeout, pollInterval } = settings;
    let worker: Worker | undefined;
    try {
      store.pool.dropReadOnlyConnections();
      const workerStore = await store.openWorker({
        instanceId,
        bootId: randomUUID(),
        lease,
        queryTimeout,
        pollInterval,
      });
      worker = new Worker({ ...host, workerStore }, extensionsOf, onClosed);
      await worker.begin();
      return worker;
    } catch (error) {
      await (worker ? worker.close() : onClosed());
      throw error;
    }
  }

  status(): WorkerStatus {
    const { instanceId, leases, settler } = this.services;
    return {
      instanceId,
      consumers: this.consumers.map((consumer) => consumer.status()),
      leasesRenewedAt: leases.renewedAt,
      renewalFailing: leases.isFailing,
      settleError: settler.error,
    };
  }

  /** Runs all that is due. One message can make another due, so it repeats until a whole round has settled nothing. */
  async drain(): Promise<void> {
    const settledCount = (): number => this.consumers.reduce((sum, consumer) => sum + consumer.settledCount, 0);
    // A message that could not start is put back with a delay. Without this, the drain would take it for not due, and succeed.
    let startError: ErrorInfo | undefined;
    const errors = this.services.reporter.events.subscribe((event) => {
      if (event.type === 'error' && event.operation === PREPARATION) startError ??= event.error;
    });
    try {
      // Cancels come first, since a cancel can free an ordering key.
      await this.cancelRequests.serve();
      for (let before = -1; before !== settledCount() && !startError && !this.stopped;) {
        before = settledCount();
        await this.maintenance.drain();
        await Promise.all(this.consumers.map((consumer) => consumer.drain()));
      }
    } finally {
      errors.unsubscribe();
    }
    if (startError) throw Object.assign(new Error(), startError);
  }

  stop(): Promise<void> {
    return (this.stopped ??= this.windDown());
  }

  private async begin(): Promise<void> {
    const { workerStore, settings, registry, store, announcer, leases, capacity } = this.services;
    const { connections, identity } = workerStore;
    const tasks = [...this.extensions.flatMap(({ tasks = [] }) => tasks), ...retentionTasks(connections, settings)];
    startingWorkers.next({ store, workerStore, runWriter: this.runWriter, tasks });
    const sweeps = tasks.filter(({ once }) => once === 'per schema');
    const election = new MaintenanceElection(connections.in('autocommit'), identity.bootId, sweeps);
    const details = { ...detailsOf(settings, registry, store.pool), sweeps: election.keys };
    workerStore.describe(details);

    for (const extension of this.extensions) await extension.prepare?.();
    await takeOver(this.services, this.closing.signal);
    await leases.start();
    await refuseAccidentalSharing(this.services, details);
    for (const extension of this.extensions) await extension.onRegistered?.();

    this.maintenance.start(tasks, election);
    this.unsubscribeFromIsolation = processIsolation.subscribe(() => capacity.dispatch());
    for (const consumer of this.consumers) consumer.start();
    this.localNotifications = announcer.local$.subscribe((notification) => this.onNotification(notification));
    if (settings.notifications) this.listen();
  }

  private listen(): void {
    const { workerStore, reporter, leases } = this.services;
    workerStore.connections.listen?.({
      onNotification: (notification) => this.onNotification(notification),
      // Anything may have been announced while nothing listened.
      onConnected: () => {
        for (const consumer of this.consumers) consumer.wake();
        if (leases.held().length > 0) this.onNotification(CANCEL_NOTIFICATION);
      },
      onError: (error) => reporter.problem('listen for notifications (polling goes on)', error),
    });
  }

  private onNotification(notification: Notification): void {
    if (notification === CANCEL_NOTIFICATION) void this.cancelRequests.serve();
    else this.consumers.find(({ stream }) => stream === notification)?.wake();
    this.maintenance.onNotification(notification);
  }

  /** Waits for the handlers, aborts those that take too long, and then waits a bounded time for the last writes. */
  private async windDown(): Promise<void> {
    const { settings, workerStore, leases, capacity } = this.services;
    for (const extension of this.extensions) extension.onStopping?.();
    const parts = [this.maintenance, ...this.consumers];
    const haveStopped = Promise.all(capacity.together(() => parts.map((part) => part.stop())));
    // While the handlers finish, operators should see why nothing is claimed, and another worker should take the sweeps.
    // The stop does not depend on either, so it does not wait.
    if (leases.held().length > 0) workerStore.updateDetails({ stopping: true, sweeps: [] }).catch(() => undefined);

    const windDown = Math.min(settings.shutdownTimeout, WIND_DOWN_MS);
    const forHandlers = Math.max(settings.shutdownTimeout - timeSpentStopping(), windDown);
    await within(forHandlers, 'Handlers', haveStopped).catch(() => {
      for (const run of leases.held()) run.interrupt('shutdown');
    });
    const lastWrites = async (): Promise<void> => {
      await within(windDown, 'Handlers', haveStopped).catch(() => {
        for (const run of leases.held()) run.stopWithholding();
      });
      await haveStopped;
      await leases.stop();
      await workerStore.deregister();
    };
    await within(LAST_WRITES_MS, 'The database', lastWrites()).catch(() => {
      const { length } = leases.held();
      if (length > 0)
        settings.logger.warn(`Stopped with ${length} results unwritten. Those messages will be recovered.`);
    });
    await this.close();
  }

  private async close(): Promise<void> {
    const { settler, leases, workerStore } = this.services;
    this.closing.abort();
    this.localNotifications?.unsubscribe();
    this.unsubscribeFromIsolation?.();
    this.cancelRequests.stop();
    settler.close();
    void leases.stop();
    await workerStore.connections.close();
    this.onClosed();
  }
}

function hooksOf(extensions: readonly WorkerExtension[]): HooksByRoute {
  const hooks = new Map<Route, RouteHooks[]>();
  for (const [route, ofFeature] of extensions.flatMap((extension) => [...(extension.hooks ?? [])])) {
    hooks.set(route, [...(hooks.get(route) ?? []), ofFeature]);
  }
  return hooks;
}

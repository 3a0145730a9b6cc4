import { randomUUID } from 'node:crypto';
import type { Subscription } from 'rxjs';
import type { ErrorInfo } from '../contracts/error-info';
import type { Route } from '../handlers/registry';
import { timeSpentStopping } from '../hosting/stop-clock';
import { CANCEL_NOTIFICATION, type Notification } from '../storage/store';
import { within } from '../support/waiting';
import { ADMISSION } from './admission';
import { Cancels } from './cancels';
import { Capacity } from './capacity';
import { Consumer, type ConsumerStatus } from './consumer';
import { detailsOf } from './details';
import type { Execution } from './execution';
import type { Feature, Hooks } from './feature';
import { processIsolation } from './isolation';
import { Leases } from './leases';
import { HostLimits } from './needs';
import { OlderWorkers } from './older-workers';
import { Pardons } from './pardons';
import { Quarantine } from './quarantine';
import type { Engine, Runtime, Upkeep } from './runtime';
import { Settler } from './settler';
import { refuseAccidentalSharing } from './shared-by-accident';
import { takeOver } from './takeover';

/** After `shutdownTimeout`, how long the last writes may take. What is left then is recovered by its lease. */
const LAST_WRITES_MS = 5000;
/**
 * The part of that time in which aborted handlers can return before their messages are released. It is also the least
 * that handlers get when the services that their host stopped first have used up the `shutdownTimeout`.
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

export type WorkerParts = Omit<Runtime, 'workerStore' | 'capacity' | 'pardons' | 'olderWorkers'>;

/** The consuming side of a host, from one `start()` to its `stop()`. */
export class Worker {
  private readonly engine: Engine;
  private readonly cancels: Cancels;
  private readonly consumers: Consumer[];
  private readonly upkeep: readonly Upkeep[];
  private readonly closing = new AbortController();
  private notifications: Subscription | undefined;
  private leaveQuarantine: (() => void) | undefined;
  private stopped: Promise<void> | undefined;

  private constructor(
    runtime: Runtime,
    featuresOf: (runtime: Runtime) => Feature[],
    private readonly onClosed: () => void,
  ) {
    const leases = new Leases<Execution>(runtime, () => void this.cancels.serve());
    const routes = [...runtime.registry.routes.values()];
    const features = featuresOf(runtime);
    const gatekeepers = new Map(features.flatMap((feature) => [...(feature.gatekeepers ?? [])]));
    const hooks = new Map<Route, Hooks[]>();
    for (const [route, own] of features.flatMap((feature) => [...(feature.hooks ?? [])])) {
      hooks.set(route, [...(hooks.get(route) ?? []), own]);
    }
    const limits = new HostLimits(
      routes,
      new Quarantine(processIsolation),
      (route) => route.batch !== undefined || gatekeepers.has(route),
    );
    this.upkeep = features.flatMap((feature) => feature.upkeep ?? []);
    this.cancels = new Cancels(runtime, () => leases.held());
    this.engine = { ...runtime, leases, limits, hooks, settler: new Settler(runtime) };
    this.consumers = Object.entries(runtime.settings.consumers).map(
      ([stream, settings]) => new Consumer(this.engine, stream, settings, gatekeepers),
    );
  }

  /** Leaves nothing behind if it fails. `onClosed` is called then, or else when the worker has stopped. */
  static async start(
    parts: WorkerParts,
    featuresOf: (runtime: Runtime) => Feature[],
    onClosed: () => void,
  ): Promise<Worker> {
    const { instanceId, settings, store } = parts;
    const { lease, queryTimeout, pollInterval } = settings;
    const details = JSON.stringify(detailsOf(settings, parts.registry, store.pool));
    let worker: Worker | undefined;
    try {
      store.pool.dropReadOnlyConnections();
      const capacity = Capacity.of(store.pool);
      const identity = { instanceId, bootId: randomUUID(), details, lease, queryTimeout, pollInterval };
      const workerStore = await store.openWorker(identity);
      const olderWorkers = new OlderWorkers({ workerStore, settings });
      const runtime = { ...parts, capacity, pardons: new Pardons(), olderWorkers, workerStore };
      worker = new Worker(runtime, featuresOf, onClosed);
      await worker.begin();
      return worker;
    } catch (error) {
      await (worker ? worker.close() : onClosed());
      throw error;
    }
  }

  status(): WorkerStatus {
    const { instanceId, leases, settler } = this.engine;
    return {
      instanceId,
      consumers: this.consumers.map((consumer) => consumer.status()),
      leasesRenewedAt: leases.renewedAt,
      renewalFailing: leases.isFailing,
      settleError: settler.error,
    };
  }

  /** Goes round until a whole round has found nothing to do, since one message can make another due. */
  async drain(): Promise<void> {
    const finished = (): number => this.consumers.reduce((sum, consumer) => sum + consumer.finished, 0);
    // A message that could not start is put back with a delay, so it would pass for one that is not due.
    let startError: ErrorInfo | undefined;
    const errors = this.engine.reporter.events.subscribe((event) => {
      if (event.type === 'error' && event.operation === ADMISSION) startError ??= event.error;
    });
    try {
      // Serving one can free an ordering key.
      await this.cancels.serve();
      for (let before = -1; before !== finished() && !startError && !this.stopped;) {
        before = finished();
        for (const task of this.upkeep) await task.catchUp?.();
        await Promise.all(this.consumers.map((consumer) => consumer.catchUp()));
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
    const { workerStore, settings, announcer, leases, capacity } = this.engine;
    for (const task of this.upkeep) await task.prepare?.();
    await takeOver(this.engine, this.closing.signal);
    await leases.start();
    await refuseAccidentalSharing(this.engine);
    await Promise.all(this.upkeep.map((task) => task.start?.()));
    this.leaveQuarantine = processIsolation.subscribe(() => capacity.serve());
    for (const consumer of this.consumers) consumer.start();
    this.notifications = announcer.local$.subscribe((notification) => this.onNotification(notification));
    if (settings.notifications && workerStore.canListen) this.listen();
  }

  private listen(): void {
    const { workerStore, reporter, leases } = this.engine;
    workerStore.listen({
      onNotification: (notification) => this.onNotification(notification),
      // Makes up for all that was announced while nothing listened.
      onConnected: () => {
        for (const consumer of this.consumers) consumer.wake();
        if (leases.held().length > 0) this.onNotification(CANCEL_NOTIFICATION);
      },
      onError: (error) => reporter.problem('listen for notifications (polling goes on)', error),
    });
  }

  private onNotification(notification: Notification): void {
    if (notification === CANCEL_NOTIFICATION) void this.cancels.serve();
    else this.consumers.find(({ stream }) => stream === notification)?.wake();
    for (const task of this.upkeep) task.onNotification?.(notification);
  }

  private async windDown(): Promise<void> {
    const { settings, workerStore, leases, capacity } = this.engine;
    const parts = [...this.upkeep, ...this.consumers];
    const finished = Promise.all(capacity.together(() => parts.map((part) => part.stop?.())));
    // Only operators read the mark, so the stop does not wait for it.
    if (leases.held().length > 0) workerStore.markStopping().catch(() => undefined);
    const windDown = Math.min(settings.shutdownTimeout, WIND_DOWN_MS);
    await within(Math.max(settings.shutdownTimeout - timeSpentStopping(), windDown), 'Handlers', finished).catch(() => {
      for (const run of leases.held()) run.interrupt('shutdown');
    });
    const lastWrites = async (): Promise<void> => {
      await within(windDown, 'Handlers', finished).catch(() => {
        for (const run of leases.held()) run.stopWithholding();
      });
      await finished;
      await leases.stop();
      await workerStore.retire();
    };
    await within(LAST_WRITES_MS, 'The database', lastWrites()).catch(() => {
      const { length } = leases.held();
      if (length > 0)
        settings.logger.warn(`Stopped with ${length} results unwritten. Those messages will be recovered.`);
    });
    await this.close();
  }

  private async close(): Promise<void> {
    const { settler, leases, workerStore } = this.engine;
    this.closing.abort();
    this.notifications?.unsubscribe();
    this.leaveQuarantine?.();
    this.cancels.stop();
    settler.close();
    void leases.stop();
    await workerStore.close();
    this.onClosed();
  }
}

import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Subscription } from 'rxjs';
import { Admission, ADMISSION } from '../consumer/admission';
import { Consumer, type ConsumerStatus } from '../consumer/consumer';
import { Executor } from '../consumer/executor';
import { Leases } from '../consumer/leases';
import { HostCaps } from '../consumer/quota';
import { createRetention } from '../consumer/retention';
import type { Runtime } from '../consumer/runtime';
import { Settler } from '../consumer/settler';
import type { ErrorInfo } from '../core/error-info';
import { within } from '../core/waiting';
import { ScheduleTicker } from '../jobs/schedule-ticker';
import { CANCEL_SIGNAL, type Signal } from '../storage/store';
import type { JobWorker } from '../workers/job-worker';
import { freeInstanceId, takeDefaultInstanceId } from './instance-id';

/** After `shutdownTimeout`, how long the last writes may take. What is left then is recovered by its lease. */
const LAST_WRITES_MS = 5000;

/** A snapshot of the consuming side of a host. */
export interface WorkerStatus {
  readonly instanceId: string;
  readonly consumers: readonly ConsumerStatus[];
  readonly leasesRenewedAt?: Date;
  /** Whether the last renewal failed. */
  readonly renewalFailing: boolean;
}

export type WorkerParts = Omit<Runtime, 'workerStore' | 'instanceId'>;

/** The consuming side of a host, from one `start()` to its `stop()`. */
export class Worker {
  private readonly leases: Leases;
  private readonly settler: Settler;
  private readonly ticker: ScheduleTicker;
  private readonly retention: JobWorker;
  private readonly consumers: Consumer[];
  private signals: Subscription | undefined;

  private constructor(private readonly runtime: Runtime) {
    const { registry, store, settings } = runtime;
    const caps = new HostCaps([...registry.routes.values()], settings.dataSource, store.poolSize());
    this.leases = new Leases(runtime);
    this.settler = new Settler(runtime);
    this.ticker = new ScheduleTicker(runtime);
    this.retention = createRetention(runtime);
    const executor = new Executor(runtime, new Admission(runtime, this.leases, caps), this.leases, this.settler);
    this.consumers = Object.entries(settings.consumers).map(
      ([stream, limits]) => new Consumer(runtime, stream, limits, caps, this.leases, executor),
    );
  }

  /** Leaves nothing behind if it fails. */
  static async start(parts: WorkerParts): Promise<Worker> {
    const { lease, queryTimeout, pollInterval, consumers } = parts.settings;
    const instanceId = parts.settings.instanceId ?? takeDefaultInstanceId();
    const types = [...parts.registry.routes.keys()];
    const details = JSON.stringify({ host: hostname(), pid: process.pid, consumers, types });
    let worker: Worker | undefined;
    try {
      const identity = { instanceId, bootId: randomUUID(), details, lease, queryTimeout, pollInterval };
      worker = new Worker({ ...parts, instanceId, workerStore: await parts.store.openWorker(identity) });
      await worker.begin();
      return worker;
    } catch (error) {
      await worker?.close();
      freeInstanceId(instanceId);
      throw error;
    }
  }

  status(): WorkerStatus {
    return {
      instanceId: this.runtime.instanceId,
      consumers: this.consumers.map((consumer) => consumer.status()),
      leasesRenewedAt: this.leases.renewedAt,
      renewalFailing: this.leases.isFailing,
    };
  }

  /** Goes round until a whole round has found nothing to do, since one message can make another due. */
  async drain(): Promise<void> {
    const finished = (): number => this.consumers.reduce((sum, consumer) => sum + consumer.finished, 0);
    // A message that could not start is put back with a delay, so it would pass for one that is not due.
    let startError: ErrorInfo | undefined;
    const errors = this.runtime.reporter.events.subscribe((event) => {
      if (event.type === 'error' && event.operation === ADMISSION) startError ??= event.error;
    });
    try {
      await this.leases.serveCancelRequests();
      for (let before = -1; before !== finished() && !startError;) {
        before = finished();
        await this.ticker.tick();
        await Promise.all(this.consumers.map((consumer) => consumer.catchUp()));
      }
    } finally {
      errors.unsubscribe();
    }
    if (startError) throw Object.assign(new Error(), startError);
  }

  async stop(): Promise<void> {
    const { settings, workerStore, instanceId } = this.runtime;
    const loops = Promise.all([this.ticker.worker.stop(), this.retention.stop()]);
    const finished = Promise.all([loops, ...this.consumers.map((consumer) => consumer.stop())]);
    await within(settings.shutdownTimeout, 'Handlers', finished).catch(() => {
      for (const claim of [...this.leases.held]) claim.interrupt('shutdown');
    });
    const lastWrites = async (): Promise<void> => {
      await finished;
      await this.leases.stop();
      await workerStore.retire();
    };
    await within(LAST_WRITES_MS, 'The database', lastWrites()).catch(() => {
      const { size } = this.leases.held;
      if (size > 0) settings.logger.warn(`Stopped with ${size} results unwritten. Those messages will be recovered.`);
    });
    await this.close();
    freeInstanceId(instanceId);
  }

  private async begin(): Promise<void> {
    const { workerStore, settings, announcer, reporter } = this.runtime;
    await this.ticker.register();
    await workerStore.recoverOwn();
    await this.leases.start();
    await Promise.all([this.ticker.worker.start(), this.retention.start()]);
    for (const consumer of this.consumers) consumer.start();
    this.signals = announcer.local$.subscribe((signal) => this.onSignal(signal));
    if (!settings.notifications || !workerStore.canListen) return;
    workerStore.listen({
      onSignal: (signal) => this.onSignal(signal),
      // Makes up for all that was announced while nothing listened.
      onConnected: () => {
        for (const consumer of this.consumers) consumer.wake();
        if (this.leases.held.size > 0) this.onSignal(CANCEL_SIGNAL);
      },
      onError: (error) => reporter.problem('listen for notifications (polling goes on)', error),
    });
  }

  private onSignal(signal: Signal): void {
    if (signal === CANCEL_SIGNAL) void this.leases.renewSoon();
    else this.consumers.find(({ stream }) => stream === signal)?.wake();
  }

  private async close(): Promise<void> {
    this.signals?.unsubscribe();
    this.settler.close();
    void this.leases.stop();
    await this.runtime.workerStore.close();
  }
}

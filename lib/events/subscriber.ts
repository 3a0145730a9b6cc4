import type { SubscriptionDefinition } from '../contracts/definition';
import { isSubscription } from '../enqueue/define-message';
import type { Registry } from '../handlers/registry';
import { JobWorker } from '../hosting/job-worker';
import type { StoredSubscription } from '../storage/dialect';
import type { Runtime, Upkeep } from '../worker/runtime';
import { Ledger } from './ledger';
import { readSubscriptions, storeSubscription } from './subscriptions';

export function subscriptionsIn({ routes }: Registry): SubscriptionDefinition[] {
  return [...routes.values()].map(({ definition }) => definition).filter(isSubscription);
}

/** The upkeep of a worker that handles subscriptions. Any other has none. */
export function subscriberUpkeep(runtime: Runtime): Upkeep[] {
  const subscriptions = subscriptionsIn(runtime.registry);
  return subscriptions.length === 0 ? [] : [new Subscriber(runtime, subscriptions)];
}

/** Stores a worker's subscriptions, and delivers the events whose transactions began too early to see them. */
class Subscriber implements Upkeep {
  private readonly ledger: Ledger;
  private readonly worker: JobWorker;

  constructor(
    private readonly runtime: Runtime,
    private readonly subscriptions: readonly SubscriptionDefinition[],
  ) {
    const { workerStore, announcer, reporter, settings } = runtime;
    this.ledger = new Ledger(workerStore.connections, (streams) => announcer.announce(streams));
    const check = (signal: AbortSignal): Promise<void> =>
      this.ledger.check('skip', signal).catch((error: unknown) => {
        if (!signal.aborted) reporter.problem('look for events that a subscription has missed', error);
      });
    this.worker = new JobWorker({
      name: 'events',
      period: settings.pollInterval,
      process: check,
      logger: settings.logger,
    });
  }

  async prepare(): Promise<void> {
    const {
      workerStore: { connections },
      settings,
    } = this.runtime;
    const stored = new Map((await readSubscriptions(connections.in('autocommit'))).map((row) => [row.type, row]));
    // The events that have committed by now are settled first, or a new subscription would be owed them.
    if (this.subscriptions.some(({ name }) => !stored.has(name))) await this.ledger.check('wait');
    for (const wanted of this.subscriptions.map(toStored)) {
      const before = stored.get(wanted.type);
      if (before?.stream === wanted.stream && before.priority === wanted.priority) continue;
      await storeSubscription(connections, wanted);
      if (!before || before.stream === wanted.stream) continue;
      settings.logger.warn(
        `The subscription '${wanted.type}' has moved from the stream '${before.stream}' to '${wanted.stream}'. ` +
          `Keep a consumer of '${before.stream}' until the messages that wait there have run.`,
      );
    }
  }

  start(): Promise<void> {
    return this.worker.start();
  }

  stop(): Promise<void> {
    return this.worker.stop();
  }

  catchUp(): Promise<void> {
    return this.ledger.check('wait');
  }
}

export function toStored({ name, event, subscriber, stream, priority }: SubscriptionDefinition): StoredSubscription {
  return {
    type: name,
    event: event.name,
    name: subscriber,
    stream,
    priority: priority === event.priority ? null : priority,
  };
}

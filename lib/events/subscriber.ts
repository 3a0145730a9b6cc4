import type { SubscriptionDefinition } from '../contracts/definition';
import { isSubscription } from '../enqueue/define-message';
import type { Registry } from '../handlers/registry';
import { JobWorker } from '../hosting/job-worker';
import type { StoredSubscription } from '../storage/dialect';
import type { Feature } from '../worker/feature';
import type { Runtime, Upkeep } from '../worker/runtime';
import { forgetFinished, passDelayedHeads } from './late-deliveries';
import { Ledger } from './ledger';
import { OrderGuard } from './order-guard';
import { Placement, unlessLocked } from './placement';
import { storeRequested } from './subscriptions';

/** A review mends what deploys leave behind. That is rare, so it runs less often than a poll. */
const POLLS_PER_REVIEW = 10;
const MAX_REVIEW_PERIOD_MS = 3_600_000;
const REVIEW = 'review the subscriptions';

export function subscriptionsIn({ routes }: Registry): SubscriptionDefinition[] {
  return [...routes.values()].map(({ definition }) => definition).filter(isSubscription);
}

/** What a worker does for the subscriptions that it handles. A worker that handles none does nothing. */
export function subscriberFeature(runtime: Runtime): Feature {
  const subscriptions = subscriptionsIn(runtime.registry);
  if (subscriptions.length === 0) return {};
  const subscriber = new Subscriber(runtime, subscriptions);
  const routes = subscriptions.map(({ name }) => runtime.registry.routes.get(name)!);
  return { upkeep: [subscriber], hooks: new Map(routes.map((route) => [route, subscriber.guard])) };
}

/** Stores a worker's subscriptions, and delivers the events whose transactions began too early to see them. */
class Subscriber implements Upkeep {
  readonly guard: OrderGuard;
  private readonly ledger: Ledger;
  private readonly placement: Placement;
  private readonly checker: JobWorker;
  private readonly reviewer: JobWorker;

  constructor(
    private readonly runtime: Runtime,
    subscriptions: readonly SubscriptionDefinition[],
  ) {
    const { workerStore, announcer, reporter, settings } = runtime;
    const repeat = (operation: string, period: number, work: (signal: AbortSignal) => Promise<void>): JobWorker => {
      const process = (signal: AbortSignal): Promise<void> =>
        work(signal).catch((error: unknown) => void (signal.aborted || reporter.problem(operation, error)));
      return new JobWorker({ name: 'events', period, process, logger: settings.logger });
    };
    this.ledger = new Ledger(workerStore.connections, (streams) => announcer.announce(streams));
    this.placement = new Placement(runtime, subscriptions.map(toStored));
    this.checker = repeat('look for events that a subscription has missed', settings.pollInterval, (signal) =>
      this.ledger.check('skip', signal),
    );
    const reviewPeriod = Math.min(settings.pollInterval * POLLS_PER_REVIEW, MAX_REVIEW_PERIOD_MS);
    this.reviewer = repeat(REVIEW, reviewPeriod, async (signal) => {
      await this.review(signal);
      await unlessLocked(runtime, storeRequested(workerStore.connections));
    });
    this.guard = new OrderGuard(runtime, this.ledger, () => this.checker.trigger());
  }

  async prepare(): Promise<void> {
    await this.placement.declare(async () => {
      // The events that have committed by now are settled first, or a new subscription would be owed them. One that an
      // open transaction is cancelling need not be.
      if (!(await unlessLocked(this.runtime, this.ledger.check('wait')))) await this.ledger.check('skip');
    });
    // What waits in another stream is older than what this worker is about to claim.
    await this.placement.review().catch((error: unknown) => this.runtime.reporter.problem(REVIEW, error));
  }

  async start(): Promise<void> {
    await Promise.all([this.checker.start(), this.reviewer.start()]);
  }

  async stop(): Promise<void> {
    await Promise.all([this.checker.stop(), this.reviewer.stop()]);
  }

  async catchUp(): Promise<void> {
    await this.ledger.check('wait');
    await this.review();
  }

  private async review(signal?: AbortSignal): Promise<void> {
    const { workerStore, announcer } = this.runtime;
    const { connections } = workerStore;
    while (!signal?.aborted && (await this.placement.review()));
    if (await forgetFinished(connections.in('autocommit'))) announcer.announce(await passDelayedHeads(connections));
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

import type { SubscriptionDefinition } from '../contracts/definition';
import { isSubscription } from '../enqueue/define-message';
import type { Registry, Route } from '../handlers/registry';
import type { StoredSubscription } from '../storage/connection';
import type { FeatureServices, RouteHooks } from '../worker/extension';
import type { MaintenanceTask } from '../worker/maintenance-task';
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

/** Stores a worker's subscriptions, and delivers the events whose transactions began too early to see them. */
export class Subscriber {
  readonly tasks: readonly MaintenanceTask[];
  readonly hooks: ReadonlyMap<Route, RouteHooks>;
  private readonly ledger: Ledger;
  private readonly placement: Placement;

  constructor(
    private readonly services: FeatureServices,
    subscriptions: readonly SubscriptionDefinition[],
  ) {
    const { connections, announce, settings, registry, trigger } = services;
    this.ledger = new Ledger(connections, announce);
    this.placement = new Placement(services, subscriptions.map(toStored));
    const check: MaintenanceTask = {
      name: 'look for events that a subscription has missed',
      every: settings.pollInterval,
      once: 'per worker',
      run: (signal) => this.ledger.check('skip', signal),
      drain: () => this.ledger.check('wait'),
    };
    const review: MaintenanceTask = {
      name: REVIEW,
      every: Math.min(settings.pollInterval * POLLS_PER_REVIEW, MAX_REVIEW_PERIOD_MS),
      // Each worker compares its own declarations with what is stored.
      once: 'per worker',
      run: async (signal) => {
        await this.review(signal);
        await unlessLocked(connections, storeRequested(connections));
      },
      drain: () => this.review(),
    };
    this.tasks = [check, review];
    const guard = new OrderGuard(services, this.ledger, () => trigger(check));
    this.hooks = new Map(subscriptions.map(({ name }) => [registry.routes.get(name)!, guard]));
  }

  async storeSubscriptions(): Promise<void> {
    const { connections, reporter } = this.services;
    await this.placement.declare(async () => {
      // The events that have committed by now are checked first, or a new subscription would be owed them. An event that
      // an open transaction is cancelling need not be waited for.
      if (!(await unlessLocked(connections, this.ledger.check('wait')))) await this.ledger.check('skip');
    });
    // Deliveries that wait in another stream are older than those that this worker is about to claim, so they move first.
    await this.placement.review().catch((error: unknown) => reporter.problem(REVIEW, error));
  }

  private async review(signal?: AbortSignal): Promise<void> {
    const { connections, announce } = this.services;
    while (!signal?.aborted && (await this.placement.review()));
    if (await forgetFinished(connections.in('autocommit'))) announce(await passDelayedHeads(connections));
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

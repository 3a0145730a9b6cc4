import type { SubscriptionDefinition } from '../contracts/definition';
import { isSubscription } from '../enqueue/define-message';
import type { Registry, Route } from '../handlers/registry';
import type { StoredSubscription } from '../storage/connection';
import type { FeatureServices, RouteHooks } from '../worker/extension';
import type { MaintenanceTask } from '../worker/maintenance-task';
import { CatchUp } from './catch-up';
import { forgetFinished, swapDelayedHeads } from './late-deliveries';
import { OrderGuard } from './order-guard';
import { Placement, unlessLocked } from './placement';
import { storeRequested } from './subscriptions';

/** A review repairs what a deploy has left behind. That is rarely needed, so reviews run less often than polls. */
const POLLS_PER_REVIEW = 10;
const MAX_REVIEW_PERIOD_MS = 3_600_000;
const REVIEW = 'review the subscriptions';

export function subscriptionsIn({ routes }: Registry): SubscriptionDefinition[] {
  return [...routes.values()].map(({ definition }) => definition).filter(isSubscription);
}

/**
 * Stores a worker's subscriptions, and has the tasks that deliver the events which their publishers could not deliver.
 */
export class Subscriber {
  readonly tasks: readonly MaintenanceTask[];
  readonly hooks: ReadonlyMap<Route, RouteHooks>;
  private readonly catchUp: CatchUp;
  private readonly placement: Placement;

  constructor(
    private readonly services: FeatureServices,
    subscriptions: readonly SubscriptionDefinition[],
  ) {
    const { connections, announce, settings, registry, trigger } = services;
    this.catchUp = new CatchUp(connections, announce);
    this.placement = new Placement(services, subscriptions.map(toStored));
    const check: MaintenanceTask = {
      name: 'look for events that a subscription has missed',
      every: settings.pollInterval,
      once: 'per worker',
      run: (signal) => this.catchUp.check('skip', signal),
      drain: () => this.catchUp.check('wait'),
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
    const guard = new OrderGuard(services, this.catchUp, () => trigger(check));
    this.hooks = new Map(subscriptions.map(({ name }) => [registry.routes.get(name)!, guard]));
  }

  async storeSubscriptions(): Promise<void> {
    const { connections, reporter } = this.services;
    await this.placement.declare(async () => {
      // The events that have committed by now are checked first, or a later check would deliver them to the new
      // subscription. If that times out on a lock, the locked events are skipped: an open transaction is cancelling
      // them.
      if (!(await unlessLocked(connections, this.catchUp.check('wait')))) await this.catchUp.check('skip');
    });
    // Deliveries that wait in another stream are older than those that this worker is about to claim, so they move first.
    await this.placement.review().catch((error: unknown) => reporter.problem(REVIEW, error));
  }

  private async review(signal?: AbortSignal): Promise<void> {
    const { connections, announce } = this.services;
    while (!signal?.aborted && (await this.placement.review()));
    if (await forgetFinished(connections.in('autocommit'))) announce(await swapDelayedHeads(connections));
  }
}

/** A subscription as its row has it. A null priority means that each delivery takes the priority of its event. */
export function toStored({ name, event, subscriber, stream, priority }: SubscriptionDefinition): StoredSubscription {
  return {
    type: name,
    event: event.name,
    name: subscriber,
    stream,
    priority: priority === event.priority ? null : priority,
  };
}

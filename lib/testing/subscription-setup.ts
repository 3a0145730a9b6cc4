import type { AdminSubscriptions } from '../index';
import { subscribe, type Outbox } from '../messaging/test-seam';

/**
 * Stores the host's subscriptions for a test. A worker does that when it starts, but a test publishes before the kit
 * has started its host, so the events would otherwise reach no subscriber.
 */
export class SubscriptionSetup {
  private areStored = false;

  constructor(
    private readonly admin: AdminSubscriptions,
    private readonly outbox: Outbox,
  ) {}

  /**
   * Stores the host's subscriptions, unless `reset` has done so. Those that are new get the events that the test has
   * published so far.
   */
  async prepare(): Promise<void> {
    if (this.areStored) return;
    const before = (await this.admin.list()).map(({ type }) => type);
    for (const type of await subscribe(this.outbox)) if (!before.includes(type)) await this.admin.replay(type);
    this.areStored = true;
  }

  /**
   * Removes the subscriptions that earlier tests have left, whose messages no worker would run. Then stores the host's
   * own.
   */
  async reset(): Promise<void> {
    for (const { type, live } of await this.admin.list()) if (!live) await this.admin.remove(type);
    await subscribe(this.outbox);
    this.areStored = true;
  }
}

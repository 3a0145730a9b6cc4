import type { AdminSubscriptions } from '../index';
import { subscribe, type Outbox } from '../messaging/test-seam';

/** A worker stores its subscriptions when it starts, but a test publishes before the kit has started its host. */
export class Subscriptions {
  private areStored = false;

  constructor(
    private readonly admin: AdminSubscriptions,
    private readonly outbox: Outbox,
  ) {}

  /** Stores the host's subscriptions, if no reset has, and gives the new ones what the test has published so far. */
  async prepare(): Promise<void> {
    if (this.areStored) return;
    const before = (await this.admin.list()).map(({ type }) => type);
    for (const type of await subscribe(this.outbox)) if (!before.includes(type)) await this.admin.replay(type);
    this.areStored = true;
  }

  /** Removes the subscriptions that earlier tests have left, whose messages nothing would run, and stores the host's. */
  async reset(): Promise<void> {
    for (const { type, live } of await this.admin.list()) if (!live) await this.admin.remove(type);
    await subscribe(this.outbox);
    this.areStored = true;
  }
}

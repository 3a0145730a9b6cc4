/** A subscription as it is stored. */
export interface SubscriptionInfo {
  /** The event's name. */
  readonly event: string;
  /** The subscriber's name. */
  readonly name: string;
  /** The type of its messages: `event/name`. */
  readonly type: string;
  readonly stream: string;
  /** Whether a live worker handles the subscription. If none does, its messages pile up until one does. */
  readonly live: boolean;
}

/** Which events to replay. */
export interface ReplayOptions {
  /** Replays the events that were published at or after this instant. Default: all events that are still kept. */
  since?: Date | string;
}

/** How to end a subscription. */
export interface RemoveSubscriptionOptions {
  /**
   * Also cancels the subscription's unfinished messages, even if the subscription itself was removed earlier. By
   * default they stay.
   */
  cancel?: boolean;
}

/** Lets an operator manage subscriptions by name, without the definitions of their events. */
export interface AdminSubscriptions {
  /** Lists the stored subscriptions, in the order of their types. */
  list(): Promise<SubscriptionInfo[]>;
  /** Ends a subscription, so that it gets no further events. Resolves with false if there is no such subscription. */
  remove(type: string, options?: RemoveSubscriptionOptions): Promise<boolean>;
  /**
   * Delivers the kept events that a subscription has not had yet, and resolves with their number. It is safe to repeat.
   *
   * @example
   * ```ts
   * await messaging.admin.subscriptions.replay('order.shipped/mail', { since: '2030-01-01T00:00:00Z' });
   * ```
   */
  replay(type: string, options?: ReplayOptions): Promise<number>;
}

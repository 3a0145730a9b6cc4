/** A subscription as it is stored. */
export interface SubscriptionInfo {
  readonly event: string;
  /** The subscriber's name. */
  readonly name: string;
  /** The type of its messages: `event/name`. */
  readonly type: string;
  readonly stream: string;
  /** Whether a live worker handles it. If none does, its messages keep collecting. */
  readonly live: boolean;
}

/** Which events to replay. */
export interface ReplayOptions {
  /** Those published at or after this instant. Default: all that are kept. */
  since?: Date | string;
}

/** How to end a subscription. */
export interface RemoveSubscriptionOptions {
  /** Also cancels the messages that it has left, even if it was removed before. Default: they stay. */
  cancel?: boolean;
}

/** Subscriptions, for operators. No event's definition is needed. */
export interface AdminSubscriptions {
  /** In the order of their types. */
  list(): Promise<SubscriptionInfo[]>;
  /** Ends a subscription. Resolves with whether it existed. */
  remove(type: string, options?: RemoveSubscriptionOptions): Promise<boolean>;
  /** Delivers the kept events that a subscription has not had, and resolves with how many. It is safe to repeat. */
  replay(type: string, options?: ReplayOptions): Promise<number>;
}

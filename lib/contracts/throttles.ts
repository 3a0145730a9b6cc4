import type { Duration } from './duration';
import type { Identifier } from './identifier';

/** A rate limit: at most `max` attempts start within any period of length `per`. */
export interface Rate<Period = Duration> {
  /** From 1 to 100,000. */
  readonly max: number;
  /** From 10 ms to 31 days. */
  readonly per: Period;
}

/** Limits that hold across all hosts. */
export interface Limits<Period = Duration> {
  /** The most messages that run at a time, from 1 to 100,000. */
  readonly concurrency?: number;
  readonly rate?: Rate<Period>;
}

/**
 * The limits of a throttle as a whole, and of each of its groups. A message's group is its `group` option, or else its
 * tenant. A throttle with no limits only makes the groups take turns.
 */
export interface ThrottleOptions<Period = Duration> extends Limits<Period> {
  /** Limits that apply to each group separately. The limits of the whole throttle apply as well. */
  readonly perGroup?: Limits<Period>;
}

/** A throttle, made by `defineThrottle`. Periods are in milliseconds. */
export interface ThrottleDefinition extends ThrottleOptions<number> {
  readonly kind: 'throttle';
  readonly name: string;
}

/**
 * Limits that an operator sets in place of those in the code. A field that is left out keeps the code's value, and
 * `null` lifts a limit.
 */
export interface LimitsOverride<Period = Duration> {
  readonly concurrency?: number | null;
  readonly rate?: Rate<Period> | null;
}

/** An override of a whole throttle. */
export interface ThrottleOverride<Period = Duration> extends LimitsOverride<Period> {
  readonly perGroup?: LimitsOverride<Period>;
}

/** How much of its limits a throttle, or one of its groups, is using. */
export interface ThrottleUse {
  /**
   * How many messages count against `concurrency`: those that a worker has claimed, and whose lease has not run out.
   */
  readonly running: number;
  /** How many attempts have started within the last period of the rate. 0 if there is no rate. */
  readonly started: number;
  /** How many messages are due, and have not been claimed by a worker. */
  readonly due: number;
  /** The limit that keeps more messages from starting just now, if one does. `'hold'` is a snooze with that option. */
  readonly heldBackBy?: 'concurrency' | 'rate' | 'hold';
  /** When the `hold` of a snooze ends. */
  readonly heldUntil?: Date;
}

/** One group of a throttle. */
export interface ThrottleGroup extends ThrottleUse {
  /** The group's name. It is undefined for the group of the messages that have no group and no tenant. */
  readonly group?: string;
  /** The group's limits, with any overrides applied. */
  readonly limits: Limits<number>;
}

/** A throttle that a live worker declares, or that has an override. Periods are in milliseconds. */
export interface ThrottleInfo extends ThrottleUse {
  readonly name: string;
  /** The limits of the newest of `definitions`, with any override applied. */
  readonly limits: ThrottleOptions<number>;
  /**
   * The limits that live workers declare in code, newest first. There are several entries while a deploy changes the
   * limits, and none if no worker is up.
   */
  readonly definitions: readonly {
    readonly limits: ThrottleOptions<number>;
    readonly instanceIds: readonly string[];
  }[];
  /** How many milliseconds ago the oldest of the `due` messages became due, or 0 if there is none. */
  readonly longestWait: number;
  /** The message types whose definitions name this throttle. */
  readonly types: readonly string[];
  /** The instance ids of live workers that run one of those types without this throttle, as during a deploy. */
  readonly ignoredBy: readonly string[];
  /** What `set` has stored for the whole throttle. */
  readonly override?: ThrottleOverride<number>;
  /** What `set` has stored for single groups. */
  readonly groupOverrides: readonly { readonly group: string; readonly limits: LimitsOverride<number> }[];
  /** The 20 groups that have the most running and due messages. */
  readonly groups: readonly ThrottleGroup[];
}

/** Lets an operator watch throttles, and change their limits without a deploy. */
export interface AdminThrottles {
  /** Lists the throttles with their limits and use, in the order of their names. */
  list(): Promise<ThrottleInfo[]>;
  /**
   * Overrides the limits in the code for all workers, and replaces any earlier override. With `group`, it sets the
   * limits of that group alone.
   *
   * @example
   * ```ts
   * await messaging.admin.throttles.set('partner-api', { concurrency: 10, rate: null }, { group: 'acme' });
   * ```
   */
  set(name: string, limits: ThrottleOverride, options?: { group?: Identifier }): Promise<void>;
  /**
   * Removes the override of the throttle, or of one group, and ends any hold that a snooze has put on it. Other groups
   * keep their overrides and holds. Resolves with false if there was neither an override nor a hold.
   */
  reset(name: string, options?: { group?: Identifier }): Promise<boolean>;
}

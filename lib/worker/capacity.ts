import type { ApplicationPool } from '../storage/application-pool';
import { now, setImmediate } from '../support/timers';
import { Limit } from './limit';

/**
 * For how long handlers may start one after another before the event loop gets a turn. Handlers that never wait for I/O
 * would otherwise run back to back, and starve the renewals and acknowledgements.
 */
const TIME_SLICE_MS = 5;

/** A consumer's slots, or anything else that shares the application's connections with them. */
export interface CapacityUser {
  /** How many connections it holds or has set aside. */
  readonly connections: number;
  /** Starts one run or one claim that needs no more than the spare connections. Returns whether it could. */
  takeTurn(spareConnections: number): boolean;
  /** How many more connections, within its fair share, it will want when the claim that it has under way returns. */
  connectionsWanted(fairShare: number): number;
}

interface Startable {
  start(): void;
}

/** Hosts that share a pool share its capacity. */
const capacities = new WeakMap<object, Capacity>();

/**
 * Shares the application's connections and the event loop among consumers.
 *
 * Nothing here waits. Whenever something changes, `dispatch` offers each consumer a turn, again and again until none can
 * use one. The consumer with the fewest connections is asked first, so that a busy stream cannot keep them all.
 */
export class Capacity {
  readonly connections = new Limit(0);
  private users: { readonly user: CapacityUser; lastTurn: number }[] = [];
  private turns = 0;
  private isDispatching = false;
  /** Runs that have their reservation, and wait only for the event loop. */
  private readonly ready: Startable[] = [];
  private sliceEndsAt = 0;
  private isYielding = false;

  static of(pool: Pick<ApplicationPool, 'size'>): Capacity {
    const capacity = capacities.get(pool) ?? new Capacity();
    capacities.set(pool, capacity);
    // One connection is left over, so that handlers which also use the pool directly cannot deadlock it.
    capacity.connections.size = Math.max(pool.size() - 1, 1);
    return capacity;
  }

  join(user: CapacityUser): void {
    this.users.push({ user, lastTurn: 0 });
  }

  leave(user: CapacityUser): void {
    this.users = this.users.filter((entry) => entry.user !== user);
  }

  /** Starts all that can start. Call it after any change. */
  dispatch(): void {
    if (this.isDispatching) return;
    this.isDispatching = true;
    try {
      while (this.offerTurn() || this.startNext());
    } finally {
      this.isDispatching = false;
    }
  }

  /**
   * Makes several changes, and dispatches only after the last. One claim can then fill all the room that they free. Runs
   * that are to be interrupted need this too, since what the first gives back would otherwise start the second.
   */
  together<T>(changes: () => T): T {
    const { isDispatching } = this;
    this.isDispatching = true;
    try {
      return changes();
    } finally {
      this.isDispatching = isDispatching;
      this.dispatch();
    }
  }

  /** Starts a run when the event loop has time for it. Runs start in the order of these calls. */
  startSoon(run: Startable): void {
    this.ready.push(run);
  }

  /** Begins a new time slice. With `yieldFirst`, the event loop has a turn before it, in which a claim can be sent. */
  beginSlice(yieldFirst: boolean): void {
    this.sliceEndsAt = yieldFirst ? 0 : now() + TIME_SLICE_MS;
  }

  private offerTurn(): boolean {
    const { users } = this;
    const isShared = users.length > 1;
    if (isShared) users.sort((a, b) => a.user.connections - b.user.connections || a.lastTurn - b.lastTurn);
    let spare = this.connections.free;
    for (const entry of users) {
      if (entry.user.takeTurn(Math.max(spare, 0))) {
        entry.lastTurn = ++this.turns;
        return true;
      }
      // A consumer cannot use a turn while its claim is under way. Connections are kept for it, or a consumer with a buffer
      // would take each one that comes free meanwhile.
      if (spare > 0 && isShared) spare -= entry.user.connectionsWanted(this.fairShare());
    }
    return false;
  }

  private fairShare(): number {
    const busy = this.users.filter(({ user }) => user.connections > 0).length;
    return Math.floor(this.connections.size / Math.max(busy, 1));
  }

  private startNext(): boolean {
    if (this.isYielding || this.ready.length === 0) return false;
    if (now() <= this.sliceEndsAt) {
      this.ready.shift()!.start();
      return true;
    }
    this.isYielding = true;
    setImmediate(() => {
      this.isYielding = false;
      this.beginSlice(false);
      this.dispatch();
    });
    return false;
  }
}

import type { ApplicationPool } from '../storage/application-pool';
import { now, setImmediate } from '../support/timers';
import { Limit } from './needs';

/** Handlers that never wait for I/O would otherwise run back to back, starving renewals and acknowledgements. */
const TIME_SLICE_MS = 5;

/** One consumer, as it takes turns with the others. */
export interface Member {
  /** How many connections it holds or has set aside. */
  readonly connections: number;
  /** Starts one run or one claim with at most `spare` connections, if it can. */
  serve(spare: number): boolean;
  /** How many more connections it will want when the claim that it is making returns. */
  awaits(share: number): number;
}

/** Hosts that share a DataSource share its pool, and so their turns. */
const capacities = new WeakMap<object, Capacity>();

/**
 * Gives consumers their turns. In its turn a run gets a slot, its type's place, a connection and quarantine together,
 * or nothing, so none holds one of them while it waits for another. The consumer with the fewest connections is first.
 */
export class Capacity {
  readonly connections = new Limit(0);
  private members: { readonly member: Member; servedAt: number }[] = [];
  private turns = 0;
  private isServing = false;
  /** Runs that have all they need, and wait only for the event loop. */
  private readonly granted: { start(): void }[] = [];
  private sliceEndsAt = 0;
  private isYielding = false;

  static of(pool: Pick<ApplicationPool, 'size'>): Capacity {
    const capacity = capacities.get(pool) ?? new Capacity();
    capacities.set(pool, capacity);
    // Below the size of the pool, so that a handler that also uses the pool directly cannot deadlock it.
    capacity.connections.size = Math.max(pool.size() - 1, 1);
    return capacity;
  }

  join(member: Member): void {
    this.members.push({ member, servedAt: 0 });
  }

  leave(member: Member): void {
    this.members = this.members.filter((entry) => entry.member !== member);
  }

  /** Starts all that can start. Call it after any change. */
  serve(): void {
    if (this.isServing) return;
    this.isServing = true;
    try {
      while (this.giveTurn() || this.startGranted());
    } finally {
      this.isServing = false;
    }
  }

  /**
   * Makes several changes before the next turn, so that one claim can fill all the room that they free. Runs must be
   * interrupted together, or what the first gives back would start the second.
   */
  together<T>(changes: () => T): T {
    const { isServing } = this;
    this.isServing = true;
    try {
      return changes();
    } finally {
      this.isServing = isServing;
      this.serve();
    }
  }

  /** Starts a run soon, in the order of these calls. */
  schedule(run: { start(): void }): void {
    this.granted.push(run);
  }

  /** Lets handlers start at once, or gives the event loop a turn first, so that a claim is sent while they run. */
  beginSlice(yieldFirst: boolean): void {
    this.sliceEndsAt = yieldFirst ? 0 : now() + TIME_SLICE_MS;
  }

  private giveTurn(): boolean {
    const { members } = this;
    if (members.length > 1)
      members.sort((a, b) => a.member.connections - b.member.connections || a.servedAt - b.servedAt);
    let spare = this.connections.free;
    for (const entry of members) {
      if (entry.member.serve(Math.max(spare, 0))) {
        entry.servedAt = ++this.turns;
        return true;
      }
      // A consumer with no buffer would otherwise lose each connection that comes free while it claims.
      if (spare > 0 && members.length > 1) spare -= entry.member.awaits(this.share());
    }
    return false;
  }

  private share(): number {
    const busy = this.members.reduce((count, { member }) => count + Number(member.connections > 0), 0);
    return Math.floor(this.connections.size / Math.max(busy, 1));
  }

  private startGranted(): boolean {
    if (this.isYielding || this.granted.length === 0) return false;
    if (now() <= this.sliceEndsAt) {
      this.granted.shift()!.start();
      return true;
    }
    this.isYielding = true;
    setImmediate(() => {
      this.isYielding = false;
      this.beginSlice(false);
      this.serve();
    });
    return false;
  }
}

import { LIMITS } from '../contracts/limits';
import type { Route } from '../handlers/registry';
import type { ConsumerSettings } from '../support/settings';
import { Buffer, type Waiter } from './buffer';
import type { Capacity, Member } from './capacity';
import type { HostLimits, Limit, Needs } from './needs';
import type { Quarantine } from './quarantine';

const MAX_BATCH = 2500;

/** As many as the largest consumer can leave behind. */
const MAX_HELD_BACK = 2 * LIMITS.prefetch;

/** The parts of a grant, which a run gives back one by one. They are bits, since each message has a set of them. */
export const PART = { slot: 1, connection: 2, quarantine: 4, place: 8 } as const;
export const WHOLE_GRANT = 15;

/** A crash already counts against what a claim has charged, so that starts even if an isolated run is waiting. */
const ONLY_FRESH: Pick<Quarantine, 'admits'> = { admits: (suspicion) => suspicion === 'none' };

/** A run that asks for a slot. */
export interface Applicant extends Waiter {
  /** It has all that it needs, and stops waiting. `round` is the quarantine's, which `free` takes back. */
  grant(round: number): void;
  start(): void;
}

/** Routes that are claimed together. */
export interface Source {
  readonly routes: readonly Route[];
  /** Whether it claims only for free slots, and never ahead of them. */
  readonly isDirect: boolean;
  readonly hasTransactions: boolean;
}

/** What one claim may take, counted in runs. */
export interface Allowance {
  readonly feed: Source;
  readonly routes: readonly { readonly route: Route; readonly limit: number }[];
  readonly limit: number;
  /** How many are sure to start at once, since all that they need is set aside. */
  readonly charged: number;
  readonly connections: number;
  readonly places: ReadonlyMap<Limit, number>;
}

/** The claim loop that fills the slots. */
export interface Claimant {
  /** They take turns. */
  readonly feeds: readonly Source[];
  /** How many runs it holds that are not done. */
  readonly held: number;
  /** Whether it is free to claim, and may find work. */
  readonly isEager: boolean;
  /** Whether its last claim left work behind. */
  readonly hasBacklog: boolean;
  mayHaveWork(route: Route): boolean;
  /** It must call `accept` when the claim is over, whatever its result. */
  claim(allowance: Allowance): void;
}

/** One consumer's part of the `Capacity`: its slots, and the buffer of claims that wait for them. */
export class Slots implements Member {
  running = 0;
  connections = 0;
  private readonly buffer = new Buffer<Applicant>();
  private allowance: Allowance | undefined;
  /** The position of the feed whose turn is next. */
  private turn = 0;
  /** The grants that the buffer gets before a direct feed may pass it again. */
  private owed = 0;

  constructor(
    private readonly capacity: Capacity,
    private readonly limits: HostLimits,
    private readonly settings: ConsumerSettings,
    private readonly claimant: Claimant,
  ) {}

  get buffered(): number {
    return this.buffer.size;
  }

  serve(spare: number): boolean {
    const mayPass = this.claimant.feeds.length > 1 && this.owed <= 0 && this.settings.prefetch > 0;
    return (mayPass && this.beginClaim(spare)) || this.grantNext(spare) || this.beginClaim(spare);
  }

  awaits(share: number): number {
    if (!this.allowance || !this.limits.hasTransactions || !this.claimant.hasBacklog) return 0;
    return Math.max(Math.min(share - this.connections, this.freeSlots()), 0);
  }

  /** Ends a claim. What was set aside for it goes first to the fresh messages that it brought, which are charged. */
  accept(applicants: readonly Applicant[]): void {
    const { charged, feed } = this.allowance!;
    this.setAside(this.allowance!, -1);
    this.allowance = undefined;
    for (const applicant of applicants) {
      this.buffer.add(applicant);
      this.limits.quarantine.countWaiter(applicant.needs.suspicion, 1);
    }
    let left = Math.min(charged, applicants.length);
    while (left-- > 0 && this.grantNext(this.capacity.connections.free, ONLY_FRESH, feed.isDirect));
    if (feed.isDirect) this.owed = charged;
    if (applicants.length > 0) this.capacity.beginSlice(this.buffer.size > this.settings.maxConcurrentHandlers);
  }

  /** An applicant has stopped waiting. */
  withdraw(applicant: Applicant): void {
    this.buffer.remove(applicant);
    this.limits.quarantine.countWaiter(applicant.needs.suspicion, -1);
  }

  /** Gives back a sum of parts of a grant. */
  free(parts: number, { place, connection, suspicion }: Needs, round: number): void {
    if (parts & PART.slot) this.running--;
    if (parts & PART.connection && connection) this.takeConnections(-1);
    if (parts & PART.quarantine) this.limits.quarantine.leave(suspicion, round);
    if (parts & PART.place && place) place.taken--;
  }

  /** How many to claim now. With a buffer, it waits for room for a good batch, and leaves half for the next. */
  room(): number {
    const { maxConcurrentHandlers, prefetch } = this.settings;
    const size = maxConcurrentHandlers + prefetch;
    const room = size - this.claimant.held + this.heldBack();
    if (prefetch === 0 || room <= 0) return Math.max(room, 0);
    const unfilled = this.unfilled();
    const batch = Math.min(Math.max(Math.ceil(size / 2), unfilled), MAX_BATCH);
    return room * 2 >= batch || unfilled > 0 ? Math.min(room, batch) : 0;
  }

  private freeSlots(): number {
    return this.settings.maxConcurrentHandlers - this.running - (this.allowance?.charged ?? 0);
  }

  /** The slots that nothing in the buffer is about to fill. */
  private unfilled(): number {
    return Math.max(this.freeSlots() - this.buffer.size + this.heldBack(), 0);
  }

  /** Suspects that wait for the quarantine. They hold no payload, and take no room from other messages. */
  private heldBack(): number {
    const { quarantine } = this.limits;
    return quarantine.isIdle ? 0 : Math.min(this.buffer.count(isRefusedBy(quarantine)), MAX_HELD_BACK);
  }

  private grantNext(
    spare: number,
    quarantine: Pick<Quarantine, 'admits'> = this.limits.quarantine,
    onlyDirect = false,
  ): boolean {
    if (this.buffer.size === 0 || this.freeSlots() <= 0) return false;
    const next = this.buffer.first(spare, quarantine, onlyDirect);
    if (!next) return false;
    const { needs } = next;
    this.running++;
    this.owed--;
    this.takeConnections(Number(needs.connection));
    if (needs.place) needs.place.taken++;
    next.grant(this.limits.quarantine.enter(needs.suspicion));
    this.withdraw(next);
    this.capacity.schedule(next);
    return true;
  }

  private beginClaim(spare: number): boolean {
    const { claimant } = this;
    const { feeds } = claimant;
    if (!claimant.isEager || !this.limits.quarantine.admits('none')) return false;
    for (let step = 0; step < feeds.length; step++) {
      const feed = feeds[(this.turn + step) % feeds.length]!;
      const room = feed.isDirect ? this.directRoom() : this.room();
      const allowance = room > 0 ? this.allow(feed, room, spare) : undefined;
      if (allowance && this.mayFindWork(allowance.routes.map(({ route }) => route))) {
        this.turn = (this.turn + step + 1) % feeds.length;
        this.setAside((this.allowance = allowance), 1);
        claimant.claim(allowance);
        return true;
      }
      // It keeps its turn until a slot is free, or a buffer that is refilled all the time would shut it out.
      if (feed.isDirect && this.freeSlots() <= 0 && this.mayFindWork(feed.routes)) break;
    }
    return false;
  }

  private mayFindWork(routes: readonly Route[]): boolean {
    return routes.some((route) => this.claimant.mayHaveWork(route));
  }

  private directRoom(): number {
    const { maxConcurrentHandlers, prefetch } = this.settings;
    if (prefetch === 0) return Math.min(this.room(), this.freeSlots());
    const { quarantine } = this.limits;
    if (this.buffer.count(({ isDirect, suspicion }) => isDirect && quarantine.admits(suspicion)) > 0) return 0;
    return Math.min(this.freeSlots(), 2 * maxConcurrentHandlers + prefetch - this.claimant.held + this.heldBack());
  }

  /** Sizes a claim to what is free, so that what cannot run stays New. */
  private allow(feed: Source, room: number, spare: number): Allowance {
    const { limits } = this;
    const prefetches = this.settings.prefetch > 0 && !feed.isDirect;
    const slots = Math.min(prefetches ? this.unfilled() : this.freeSlots(), room);
    const connections = feed.hasTransactions ? Math.min(spare, slots) : 0;
    // A prefetched claim is not charged, so it may wait for its connection. Any other needs one set aside.
    const takesTransactions = feed.hasTransactions && (prefetches || connections > 0);
    const charged = takesTransactions ? connections : slots;
    const limit = prefetches ? room : charged;
    const places = new Map<Limit, number>();
    const routes = feed.routes.flatMap((route) => {
      if (route.transactional && !takesTransactions) return [];
      const { place } = limits.ofRoute(route);
      const waiting = place ? this.buffer.count((needs) => needs.place === place && needs.suspicion === 'none') : 0;
      const most = Math.min(place ? place.free - waiting : limit, limit);
      if (place && most > 0) places.set(place, Math.min(most, charged));
      return most > 0 ? { route, limit: most } : [];
    });
    return { feed, routes, limit, charged, connections, places };
  }

  private setAside({ connections, places }: Allowance, sign: 1 | -1): void {
    this.limits.quarantine.isolation.countClaim(sign);
    this.takeConnections(sign * connections);
    for (const [place, count] of places) place.taken += sign * count;
  }

  private takeConnections(count: number): void {
    this.connections += count;
    this.capacity.connections.taken += count;
  }
}

function isRefusedBy(quarantine: Quarantine): (needs: Needs) => boolean {
  return ({ suspicion }) => !quarantine.admits(suspicion);
}

// Decides, for one consumer, which claimed run starts next and how much the next claim may take.
//
// The problem. A run needs several scarce things at once: one of the consumer's slots, room under its type's
// `maxConcurrency`, a connection of the application's pool if it is transactional, and the quarantine's consent. Runs that
// took these one at a time could deadlock, and a message that is claimed but cannot start is hidden from other workers.
//
// The invariants. A run gets all that it needs in one step, as a `Reservation`, or it gets nothing. And a message is
// `charged` by its claim, so that a crash counts as an attempt, only if it is sure to start at once. To make that sure,
// what the charged messages will need is set aside before the claim is sent, and is handed to them when it returns.
//
// An example. A consumer has 5 slots, of which 2 are busy, and a `prefetch` of 0. Its handlers are transactional, and the
// pool has 2 connections to spare. `beginClaim` sets aside 2 slots and both connections, and claims 2 messages. Only one
// comes back, so `accept` frees what was set aside, and at once reserves a slot and a connection for that message.
//
// With a `prefetch`, a claim takes more than can start. The extra runs are not charged, and wait in the buffer.
// Throttled and batch routes are never prefetched. They are claimed "on demand", for slots that are free just now.
//
// The words. A route is a message type with its handlers. A run is one call of those handlers, for a message or for a
// batch. A suspect is a message whose last worker vanished, so it may have caused a crash. The quarantine limits what may
// run beside a suspect, and after two crashes lets nothing do so. `Capacity` holds the connections that consumers share,
// and calls `takeTurn` on each of them until none can do more.
import { LIMITS } from '../contracts/limits';
import type { Route } from '../handlers/registry';
import type { ConsumerSettings } from '../support/settings';
import type { Capacity, CapacityUser } from './capacity';
import type { ClaimLimits } from './claimer';
import type { Limit } from './limit';
import type { Quarantine } from './quarantine';
import type { HostLimits } from './requirements';
import { Reservation, type ConsumerUsage } from './reservation';
import { RunBuffer, type BufferedRun } from './run-buffer';

/** The most messages for one claim of a consumer that prefetches. */
const MAX_PREFETCH_CLAIM = 2500;

/** The most suspects that may wait without taking up room. The bound keeps the buffer finite after any number of crashes. */
const MAX_QUARANTINED = 2 * LIMITS.prefetch;

/**
 * Stands in for the quarantine when the charged messages of a claim get their reservations. A crash already counts against
 * them, so they must start even if a suspect has meanwhile asked to run alone. It admits each run whose
 * suspicion is `'none'`, which is every ordinary message.
 */
const ADMITS_UNSUSPECTED: Pick<Quarantine, 'admits'> = { admits: (suspicion) => suspicion === 'none' };

/** A claimed run, as the slots see it. */
export interface WaitingRun extends BufferedRun {
  /** The run has all that it needs, and must stop waiting. */
  onReserved(reservation: Reservation): void;
  /** Called some time after `onReserved`, when the event loop has time for the run. */
  start(): void;
}

/** Routes that are claimed together. */
export interface ClaimSource {
  readonly routes: readonly Route[];
  /** Whether it is claimed only for free slots, and never prefetched. */
  readonly isOnDemand: boolean;
  readonly hasTransactions: boolean;
}

/** A claim that is about to be sent. Its limits count runs, so for a batch handler they count calls. */
export interface PlannedClaim<Source extends ClaimSource = ClaimSource> extends ClaimLimits {
  readonly source: Source;
  /** How many connections are set aside for the charged runs. */
  readonly connections: number;
  /** How much of each type's limit is set aside for them. */
  readonly typeLimits: ReadonlyMap<Limit, number>;
}

/** The consumer, as the slots see it. */
export interface ClaimLoop<Source extends ClaimSource = ClaimSource> {
  /** They take turns to claim. */
  readonly sources: readonly Source[];
  /** How many runs it has claimed that are not done. */
  readonly held: number;
  /** Whether it has no claim under way, and has reason to think that there is work. */
  readonly wantsToClaim: boolean;
  /** Whether its last claim left work behind. */
  readonly hasBacklog: boolean;
  mayHaveWork(route: Route): boolean;
  /** Sends the claim. It must call {@link Slots.accept} when the claim is over, whatever its result. */
  claim(claim: PlannedClaim<Source>): void;
}

/** One consumer's slots, and the buffer of claimed runs that wait for them. */
export class Slots<Source extends ClaimSource = ClaimSource> implements CapacityUser, ConsumerUsage {
  /** How many slots are taken. A `Reservation` takes its slot and gives it back. */
  running = 0;
  /** How many connections the consumer's runs hold, or its claim has set aside. */
  connections = 0;
  private readonly buffer = new RunBuffer<WaitingRun>();
  private claimUnderWay: PlannedClaim<Source> | undefined;
  /** The index of the source whose turn to claim is next. */
  private nextSource = 0;
  /**
   * How many buffered runs must start before a claim may again go ahead of the buffer. After an on-demand source has had
   * some slots, the buffer gets as many, so that neither shuts the other out.
   */
  private owedToBuffer = 0;

  constructor(
    private readonly capacity: Capacity,
    private readonly limits: HostLimits,
    private readonly settings: ConsumerSettings,
    private readonly loop: ClaimLoop<Source>,
  ) {}

  get buffered(): number {
    return this.buffer.size;
  }

  /**
   * Gives a buffered run its reservation, or else begins a claim. Where a buffer is kept full beside other sources, the
   * claim is tried first, since the buffer would otherwise take each slot the moment that it is free. Returns whether it did
   * either, in which case `Capacity` offers another turn.
   */
  takeTurn(spareConnections: number): boolean {
    const claimsFirst = this.loop.sources.length > 1 && this.owedToBuffer <= 0 && this.settings.prefetch > 0;
    if (claimsFirst && this.beginClaim(spareConnections)) return true;
    return this.reserveNext(spareConnections) || this.beginClaim(spareConnections);
  }

  /**
   * How many more connections `Capacity` should keep from other consumers. This consumer can use no turn while its claim is
   * under way, so without this the others would take every connection that came free meanwhile.
   */
  connectionsWanted(fairShare: number): number {
    if (!this.claimUnderWay || !this.limits.hasTransactions || !this.loop.hasBacklog) return 0;
    return Math.max(Math.min(fairShare - this.connections, this.freeSlots()), 0);
  }

  /**
   * Ends the claim that is under way. What was set aside for it is reserved again before any other consumer has a turn. The
   * claim charged messages only for slots that no older run in the buffer could fill, so there is enough for all of them.
   */
  accept(runs: readonly WaitingRun[]): void {
    const claim = this.claimUnderWay!;
    this.setAside(claim, -1);
    this.claimUnderWay = undefined;
    for (const run of runs) {
      this.buffer.add(run);
      this.limits.quarantine.countWaiter(run.requirements.suspicion, 1);
    }
    const { isOnDemand } = claim.source;
    for (let left = Math.min(claim.charged, runs.length); left > 0; left--) {
      if (!this.reserveNext(this.capacity.connections.free, ADMITS_UNSUSPECTED, isOnDemand)) break;
    }
    if (isOnDemand) this.owedToBuffer = claim.charged;
    // Handlers are started in short slices of time, between which the event loop has a turn. With more buffered than the
    // slots can take, that turn comes first, so that the next claim is on its way before the handlers begin.
    const yieldsFirst = this.buffer.size > this.settings.maxConcurrentHandlers;
    if (runs.length > 0) this.capacity.beginSlice(yieldsFirst);
  }

  /** Takes a run that has stopped waiting out of the buffer. */
  withdraw(run: WaitingRun): void {
    this.buffer.remove(run);
    this.limits.quarantine.countWaiter(run.requirements.suspicion, -1);
  }

  takeConnections(count: number): void {
    this.connections += count;
    this.capacity.connections.taken += count;
  }

  /**
   * How many runs a source that may be prefetched should claim now. With a `prefetch`, a claim takes about half of what the
   * consumer may hold, so that handlers can work on one half while the other is claimed. It waits until there is room for
   * half of such a claim, unless a slot would stand empty meanwhile.
   */
  room(): number {
    const { maxConcurrentHandlers, prefetch } = this.settings;
    const maxHeld = maxConcurrentHandlers + prefetch;
    const room = maxHeld - this.loop.held + this.quarantined();
    if (prefetch === 0 || room <= 0) return Math.max(room, 0);
    const idleSlots = this.idleSlots();
    const fullClaim = Math.min(Math.max(Math.ceil(maxHeld / 2), idleSlots), MAX_PREFETCH_CLAIM);
    return room * 2 >= fullClaim || idleSlots > 0 ? Math.min(room, fullClaim) : 0;
  }

  /** How many runs an on-demand source should claim now. */
  private roomOnDemand(): number {
    const { maxConcurrentHandlers, prefetch } = this.settings;
    if (prefetch === 0) return Math.min(this.room(), this.freeSlots());
    const { quarantine } = this.limits;
    // What an earlier claim of this kind has brought must start first.
    if (this.buffer.count(({ isOnDemand, suspicion }) => isOnDemand && quarantine.admits(suspicion)) > 0) return 0;
    // A full buffer may hold all that the consumer usually does, so these runs may add one for each slot to that.
    const maxHeld = 2 * maxConcurrentHandlers + prefetch;
    return Math.min(this.freeSlots(), maxHeld - this.loop.held + this.quarantined());
  }

  /** The slots that neither have a run nor are set aside for a claim. */
  private freeSlots(): number {
    return this.settings.maxConcurrentHandlers - this.running - (this.claimUnderWay?.charged ?? 0);
  }

  /** The free slots that no buffered run is about to fill. */
  private idleSlots(): number {
    return Math.max(this.freeSlots() - this.buffer.size + this.quarantined(), 0);
  }

  /**
   * The buffered suspects that wait for the quarantine. Their payloads are read only when they start, so they take no
   * room from other messages.
   */
  private quarantined(): number {
    const { quarantine } = this.limits;
    if (quarantine.isIdle) return 0;
    const refused = this.buffer.count(({ suspicion }) => !quarantine.admits(suspicion));
    return Math.min(refused, MAX_QUARANTINED);
  }

  /** Gives the oldest run that can start its reservation. Returns whether there was such a run. */
  private reserveNext(
    spareConnections: number,
    quarantine: Pick<Quarantine, 'admits'> = this.limits.quarantine,
    onlyOnDemand = false,
  ): boolean {
    if (this.buffer.size === 0 || this.freeSlots() <= 0) return false;
    const run = this.buffer.first(spareConnections, quarantine, onlyOnDemand);
    if (!run) return false;
    this.owedToBuffer--;
    run.onReserved(new Reservation(this, this.limits.quarantine, run.requirements));
    this.withdraw(run);
    this.capacity.startSoon(run);
    return true;
  }

  /** Begins a claim for the next source that has room and may have work. Returns whether there was such a source. */
  private beginClaim(spareConnections: number): boolean {
    const { loop } = this;
    const { sources } = loop;
    if (!loop.wantsToClaim || !this.limits.quarantine.admits('none')) return false;
    for (let offset = 0; offset < sources.length; offset++) {
      const index = (this.nextSource + offset) % sources.length;
      const source = sources[index]!;
      const room = source.isOnDemand ? this.roomOnDemand() : this.room();
      const claim = room > 0 ? this.planClaim(source, room, spareConnections) : undefined;
      if (claim?.routes.some(({ route }) => loop.mayHaveWork(route))) {
        this.nextSource = (index + 1) % sources.length;
        this.claimUnderWay = claim;
        this.setAside(claim, 1);
        loop.claim(claim);
        return true;
      }
      // An on-demand source keeps its turn until a slot is free. If the turn passed on, the buffer would be refilled each
      // time, and the source would never find a free slot.
      if (source.isOnDemand && this.freeSlots() <= 0 && source.routes.some((route) => loop.mayHaveWork(route))) break;
    }
    return false;
  }

  /** Sizes a claim to what is free, so that messages which could not run here stay New for other workers. */
  private planClaim(source: Source, room: number, spareConnections: number): PlannedClaim<Source> {
    const prefetches = this.settings.prefetch > 0 && !source.isOnDemand;
    const slots = Math.min(prefetches ? this.idleSlots() : this.freeSlots(), room);
    const connections = source.hasTransactions ? Math.min(spareConnections, slots) : 0;
    // A prefetched message is not charged, so it may wait for its connection. Any other needs a connection set aside.
    const takesTransactions = source.hasTransactions && (prefetches || connections > 0);
    // Any of the claimed messages may be transactional, so only as many are sure to start as there are connections.
    const charged = takesTransactions ? connections : slots;
    const limit = prefetches ? room : charged;
    const typeLimits = new Map<Limit, number>();
    const routes = source.routes.flatMap((route) => {
      if (route.transactional && !takesTransactions) return [];
      const { typeLimit } = this.limits.ofRoute(route);
      const limitOfRoute = Math.min(typeLimit ? typeLimit.free - this.bufferedUnder(typeLimit) : limit, limit);
      if (limitOfRoute <= 0) return [];
      if (typeLimit) typeLimits.set(typeLimit, Math.min(limitOfRoute, charged));
      return { route, limit: limitOfRoute };
    });
    return { source, routes, limit, charged, connections, typeLimits };
  }

  /** How many buffered runs will take room under a type's limit as soon as they can. */
  private bufferedUnder(limit: Limit): number {
    return this.buffer.count(({ typeLimit, suspicion }) => typeLimit === limit && suspicion === 'none');
  }

  /** Takes, or with -1 frees, what the charged messages of a claim will need. `freeSlots` counts their slots. */
  private setAside({ connections, typeLimits }: PlannedClaim, sign: 1 | -1): void {
    this.limits.quarantine.isolation.countClaim(sign);
    this.takeConnections(sign * connections);
    for (const [limit, count] of typeLimits) limit.taken += sign * count;
  }
}

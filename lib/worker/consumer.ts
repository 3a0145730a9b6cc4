// The claim loop of one stream, which is a named queue.
//
// The problem. A consumer should claim the moment that there is both work and room, and should send no statement when it
// lacks either. `Slots` knows the room. The consumer cannot know the work, so it keeps track of which routes may have some.
//
// The invariant. No hint of work is lost. Hints are a notification, a poll, a retry that falls due, and the end of a message
// that others wait behind. A hint puts routes, which are message types with their handlers, on the list of "unchecked" ones.
// A route is taken off that list just before a claim asks for it, and is put back if the claim fails or comes back full. So
// a hint that arrives during the claim stays on the list. At most one claim is under way at a time.
//
// An example. A notification calls `wake`, which marks every route as unchecked and asks the `Capacity` to dispatch. The
// slots have room for 5, and call `claim`. All 5 come back, so the routes stay unchecked, and each becomes an `Execution`.
// When 3 of those are done, the slots call `claim` again. It brings only 1, so the consumer rests until the next hint.
//
// The words. A run is "held" from its claim until it is done. It is "settled" once its message's next state is written, and
// "done" once its handler has returned too. A handler that goes on after its timeout or its abort is "overdue". The settlement
// of such a run may be "withheld" until the handler returns, so that a retry does not run beside it.
import { AsyncResource } from 'node:async_hooks';
import { MessagingError } from '../contracts/errors';
import type { Route } from '../handlers/registry';
import type { Settlement } from '../storage/records';
import { describeError } from '../support/describe-error';
import type { ConsumerSettings } from '../support/settings';
import { now } from '../support/timers';
import { pause, failureBackoff, within } from '../support/waiting';
import type { ClaimedRuns } from './batch-claimer';
import type { ConsumerStatus } from './consumer-status';
import { Execution, type RunOwner } from './execution';
import type { GateFactory } from './extension';
import { Poll } from './poll';
import { routeSetsOf, type RouteSet } from './route-set';
import type { RunServices } from './run-services';
import { Slots, type ClaimLoop, type PlannedClaim } from './slots';
import { WakeTimers } from './wake-timers';

/** A retry that is due sooner than this gets a timer. A later one is found by a poll. */
const WAKE_TIMER_HORIZON_MS = 60_000;

/** Claims the messages of one stream, and makes an `Execution` of each. */
export class Consumer implements ClaimLoop<RouteSet>, RunOwner {
  /** How many runs have been settled so far. */
  settledCount = 0;
  /** Runs whose settlement has yet to be written count too, so that a slow database slows the claims. */
  held = 0;
  hasBacklog = false;
  readonly slots: Slots<RouteSet>;
  readonly sources: readonly RouteSet[];
  /** The runs whose settlement is withheld until their handler returns. Each adds and removes itself. */
  readonly withheld = new Set<Execution>();
  /** The runs that are settled, and whose handlers go on. */
  private readonly overdue = new Set<Execution>();
  private readonly poll: Poll;
  private readonly wakeTimers = new WakeTimers(() => this.wake());
  private readonly stopping = new AbortController();
  /**
   * The asynchronous context of the host's `start()`, in which every claim is made. Any code can cause a claim, such as a request that
   * enqueues, and handlers must not inherit that request's context.
   */
  private readonly context = new AsyncResource('typeorm-outbox.consumer');
  private unchecked: Set<Route> | 'all' = 'all';
  /** The claim that is under way, together with the pause that follows it if it fails. */
  private claiming: Promise<void> | undefined;
  private failuresInARow = 0;
  private drainsUnderWay = 0;
  private lastClaim: Pick<ConsumerStatus, 'paused' | 'lastClaimAt' | 'claimError'> = { paused: false };
  /** Each is called once, at the next change. */
  private readonly changeListeners: (() => void)[] = [];

  constructor(
    readonly services: RunServices<Execution>,
    readonly stream: string,
    private readonly settings: ConsumerSettings,
    gates: ReadonlyMap<Route, GateFactory>,
  ) {
    this.sources = routeSetsOf(services, stream, settings, gates, (source) => {
      this.onNewWorkFor(source);
      this.onChange();
    });
    const prefetch = this.sources.every(({ isOnDemand }) => isOnDemand) ? 0 : settings.prefetch;
    this.slots = new Slots(services.capacity, services.limits, { ...settings, prefetch }, this);
    this.poll = new Poll(services, stream, {
      wake: () => this.wake(),
      hasUnstarted: () => this.held > 0 && this.unstarted().length > 0,
      onPaused: () => this.onPaused(),
    });
  }

  get wantsToClaim(): boolean {
    return !this.claiming && this.hasUnchecked() && !this.stopping.signal.aborted;
  }

  start(): void {
    this.services.capacity.join(this.slots);
    this.poll.start();
    this.wake();
  }

  /** Any route may have work, so the consumer claims as soon as it has room. */
  wake(): void {
    this.unchecked = 'all';
    for (const source of this.sources) source.onNewWork();
    this.onChange();
  }

  /** Claims no more, and gives back what has not started. Resolves when every settlement has been written. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.wakeTimers.clear();
    this.poll.stop();
    this.services.capacity.leave(this.slots);
    this.releaseUnstarted();
    this.onChange();
    await this.claiming;
    await this.until(() => this.isAllSettled());
    await Promise.all(this.sources.map((source) => source.close()));
  }

  /** Resolves when nothing is due or under way. Rejects if a claim fails, or if overdue handlers keep the rest from running. */
  async drain(): Promise<void> {
    this.drainsUnderWay++;
    try {
      this.lastClaim = { ...this.lastClaim, claimError: undefined };
      this.wake();
      await this.untilDrained();
    } finally {
      this.drainsUnderWay--;
    }
    const { claimError } = this.lastClaim;
    if (claimError) throw Object.assign(new Error(), claimError);
  }

  status(): ConsumerStatus {
    const resumesAt = Math.min(...this.sources.map((source) => source.resumesAt ?? Infinity));
    const overdue = [...this.overdue, ...this.unsettled().filter((run) => run.isOverdue)];
    return {
      stream: this.stream,
      maxConcurrentHandlers: this.settings.maxConcurrentHandlers,
      running: this.slots.running,
      prefetched: this.slots.buffered,
      overdue: overdue.flatMap(({ claims }) => claims.map(({ id, row }) => ({ id, type: row.type }))),
      ...this.lastClaim,
      ...(!this.services.limits.quarantine.admits('none') && { quarantined: true }),
      ...(resumesAt < Infinity && { resumesAt: new Date(resumesAt) }),
    };
  }

  mayHaveWork(route: Route): boolean {
    return this.unchecked === 'all' || this.unchecked.has(route);
  }

  claim(planned: PlannedClaim<RouteSet>): void {
    this.context.runInAsyncScope(() => {
      this.claiming = this.sendClaim(planned).then(() => {
        this.claiming = undefined;
        this.onChange();
      });
    });
  }

  /** Notes the work that a settlement has made claimable. */
  onSettled(run: Execution, settlements: readonly Settlement[]): void {
    this.settledCount++;
    for (const { state, delay } of settlements) {
      if (state === 'New' && !delay) this.unchecked = 'all';
      else if (delay && delay < WAKE_TIMER_HORIZON_MS && !this.stopping.signal.aborted) this.wakeTimers.wakeIn(delay);
    }
    const { route, permit } = run.claims[0]!;
    // Only a throttled message has a permit, and its end has left room in its throttle.
    if (permit) this.onNewWorkFor(this.sources.find(({ routes }) => routes.includes(route))!);
    if (run.claims.some(({ row }) => row.ordered)) {
      // The next message of the ordering key keeps its old due time. A claim goes on from where the last stopped, and
      // would pass over that message unless its cursor is reset.
      for (const source of this.sources) source.resetCursor();
      this.unchecked = 'all';
    }
    if (run.state === 'overdue') this.overdue.add(run);
  }

  onDone(run: Execution): void {
    this.held--;
    this.overdue.delete(run);
  }

  onChange(): void {
    this.services.capacity.dispatch();
    if (this.changeListeners.length > 0) for (const listener of this.changeListeners.splice(0)) listener();
  }

  private async sendClaim(planned: PlannedClaim<RouteSet>): Promise<void> {
    const { leases, reporter, store } = this.services;
    if (leases.mayHaveExpired()) {
      // A claim takes messages whose lease has expired, so it could take again what this worker is still running.
      this.slots.accept([]);
      return leases.renewSoon();
    }
    const sentAt = now();
    this.markChecked(planned, sentAt);
    this.poll.onClaiming();
    let claimed: ClaimedRuns;
    try {
      if (store.pool.isClosed()) throw store.pool.closedError();
      const isDraining = this.drainsUnderWay > 0;
      claimed = await planned.source.claim(planned, isDraining);
    } catch (error) {
      this.slots.accept([]);
      this.lastClaim = { ...this.lastClaim, claimError: describeError(error) };
      if (!this.stopping.signal.aborted) reporter.problem('claim messages', error);
      // If nothing has been awaited so far, `claiming` has not been set yet, and `wake` would begin another claim at once.
      await Promise.resolve();
      this.wake();
      return pause(failureBackoff(++this.failuresInARow), this.stopping.signal);
    }
    this.onClaimed(claimed, planned, sentAt);
  }

  private markChecked({ routes, source }: PlannedClaim<RouteSet>, sentAt: number): void {
    const { limits, settings } = this.services;
    this.unchecked = new Set(this.unchecked === 'all' ? limits.routes : this.unchecked);
    for (const { route } of routes) this.unchecked.delete(route);
    // Every claim puts off the poll. So while one source is busy, the others must be polled from here.
    for (const other of this.sources) {
      if (other !== source && sentAt - other.claimedAt > settings.pollInterval) this.markUnchecked(other.routes);
    }
  }

  private onClaimed(claimed: ClaimedRuns, planned: PlannedClaim<RouteSet>, sentAt: number): void {
    const { runs, paused, more } = claimed;
    this.failuresInARow = 0;
    this.lastClaim = { paused, lastClaimAt: new Date() };
    this.hasBacklog = more;
    if (more) this.markUnchecked(planned.source.routes);
    // A route that has reached a limit of its own may have more, although the claim as a whole was not full.
    for (const { route, limit } of planned.routes) {
      const isFull = limit < planned.limit && runs.filter(([claim]) => claim!.route === route).length >= limit;
      if (isFull) this.markUnchecked([route]);
    }
    const executions = runs.map((claims) => new Execution(this, claims, sentAt));
    this.held += executions.length;
    this.services.leases.hold(executions);
    this.slots.accept(executions);
    this.endUnwanted(executions, claimed);
    this.poll.onClaimed(runs.length);
  }

  /**
   * Ends the new runs that must not start: after a cancel, a pause or a stop, and the batches for which there is no slot.
   * They are ended `together`, or the slot that one frees would go to another that is about to be ended.
   */
  private endUnwanted(runs: readonly Execution[], { surplus, paused }: ClaimedRuns): void {
    const cancelled = runs.filter(({ claims }) => claims.some(({ row }) => row.cancelRequested));
    const isHalted = paused || this.stopping.signal.aborted;
    if (!isHalted && cancelled.length === 0 && !surplus?.size) return;
    this.services.capacity.together(() => {
      for (const run of cancelled) for (const { id, row } of run.claims) if (row.cancelRequested) run.cancel(id);
      if (isHalted) this.releaseUnstarted();
      for (const run of runs) if (surplus?.has(run.claims) && run.isWaiting) run.release();
    });
  }

  private async untilDrained(): Promise<void> {
    const isIdle = (): boolean => this.isAllSettled() && !this.hasUnchecked() && !this.claiming;
    const isOver = (): boolean => isIdle() || this.lastClaim.claimError !== undefined || this.stopping.signal.aborted;
    while (!isOver()) {
      await this.until(() => isOver() || this.isHeldUpByOverdue());
      const isFreed = this.until(() => isOver() || !this.isHeldUpByOverdue());
      await within(this.services.settings.shutdownTimeout, 'A handler', isFreed).catch(() => {
        const names = this.status().overdue.map(({ id, type }) => `'${type}' ${id}`);
        throw new MessagingError(
          `Cannot drain the stream '${this.stream}'. Handlers that ignored their signal still take up its places: ${names.join(', ')}.`,
        );
      });
    }
  }

  /** Whether nothing more can happen until a handler that has ignored its signal returns. */
  private isHeldUpByOverdue(): boolean {
    const overdue = [...this.overdue, ...this.withheld];
    if (overdue.length >= this.settings.maxConcurrentHandlers) return true;
    const isAnythingElseUnderWay = this.claiming !== undefined || this.held > overdue.length + this.slots.buffered;
    if (isAnythingElseUnderWay) return false;
    if (this.withheld.size > 0) return true;
    // An overdue handler also counts against its type's `maxConcurrency`, for which other messages may be waiting.
    return overdue.some(
      ({ requirements, claims }) =>
        requirements.typeLimit && (this.slots.buffered > 0 || this.mayHaveWork(claims[0]!.route)),
    );
  }

  private isAllSettled(): boolean {
    return this.held === this.overdue.size;
  }

  private onNewWorkFor(source: RouteSet): void {
    source.onNewWork();
    this.markUnchecked(source.routes);
  }

  private markUnchecked(routes: readonly Route[]): void {
    if (this.unchecked !== 'all') for (const route of routes) this.unchecked.add(route);
  }

  private hasUnchecked(): boolean {
    return this.unchecked === 'all' || this.unchecked.size > 0;
  }

  private onPaused(): void {
    this.lastClaim = { ...this.lastClaim, paused: true };
    this.releaseUnstarted();
  }

  private unsettled(): Execution[] {
    return this.services.leases.held().filter((run) => run.owner === this);
  }

  private unstarted(): Execution[] {
    return this.unsettled().filter((run) => !run.hasStarted);
  }

  private releaseUnstarted(): void {
    this.services.capacity.together(() => this.unstarted().forEach((run) => run.release()));
  }

  private async until(condition: () => boolean): Promise<void> {
    while (!condition()) await new Promise<void>((resolve) => this.changeListeners.push(resolve));
  }
}

import { AsyncResource } from 'node:async_hooks';
import type { ErrorInfo } from '../contracts/error-info';
import { MessagingError } from '../contracts/errors';
import type { Route } from '../handlers/registry';
import type { Settlement } from '../storage/records';
import { describeError } from '../support/describe-error';
import type { ConsumerSettings } from '../support/settings';
import { now } from '../support/timers';
import { pause, troubleDelay, within } from '../support/waiting';
import { Alarm } from './alarm';
import { Execution, type Supervisor } from './execution';
import { feedsOf, type Feed, type Runs } from './feed';
import type { Gatekeeper } from './feature';
import { Poll } from './poll';
import type { Engine } from './runtime';
import { Slots, type Allowance, type Claimant } from './slots';

/** A retry that is due sooner than this sets a timer. One that is due later is found by a poll. */
const ALARM_HORIZON_MS = 60_000;

/** A snapshot of one consumer. */
export interface ConsumerStatus {
  readonly stream: string;
  readonly maxConcurrentHandlers: number;
  readonly running: number;
  readonly prefetched: number;
  /** Handlers and workflow steps that ignored their signal after a timeout or a lost claim, and still take up a slot. */
  readonly overdue: readonly { readonly id: string; readonly type: string }[];
  readonly paused: boolean;
  /** Present while it claims nothing, so that a message that has been in two crashes can run alone in the process. */
  readonly quarantined?: true;
  readonly lastClaimAt?: Date;
  /** Why the last claim failed, if it did. */
  readonly claimError?: ErrorInfo;
  /** By the database's clock, when a rate or a hold next lets waiting messages start. */
  readonly resumesAt?: Date;
}

/** The claim loop of one stream. It claims when the `Capacity` gives it a turn, and makes an `Execution` of each claim. */
export class Consumer implements Claimant, Supervisor {
  /** How many runs have been settled so far. */
  finished = 0;
  /** Results that are not yet written count too, so a slow database slows the claims. */
  held = 0;
  hasBacklog = false;
  readonly slots: Slots;
  readonly feeds: readonly Feed[];
  private readonly poll: Poll;
  private readonly alarm = new Alarm(() => this.wake());
  private readonly stopping = new AbortController();
  /** The runs that are settled, and whose handlers go on. */
  private readonly overdue = new Set<Execution>();
  /** The runs whose settlement waits for their handlers to return. */
  readonly withheld = new Set<Execution>();
  /** That of `start()`. A turn can come from any code, such as a request that enqueues, whose context is its own. */
  private readonly context = new AsyncResource('typeorm-outbox.consumer');
  /** The routes that may have work. Each stays here until a claim has asked for it and come back short. */
  private unchecked: Set<Route> | 'all' = 'all';
  /** A claim, and the wait that may follow it. */
  private round: Promise<void> | undefined;
  private failures = 0;
  private drains = 0;
  private last: Pick<ConsumerStatus, 'paused' | 'lastClaimAt' | 'claimError'> = { paused: false };
  private watchers: (() => void)[] = [];

  constructor(
    readonly engine: Engine,
    readonly stream: string,
    private readonly settings: ConsumerSettings,
    gatekeepers: ReadonlyMap<Route, Gatekeeper>,
  ) {
    this.feeds = feedsOf(engine, stream, settings, gatekeepers, (feed) => {
      this.onNewsFor(feed);
      this.onChange();
    });
    const prefetch = this.feeds.every(({ isDirect }) => isDirect) ? 0 : settings.prefetch;
    this.slots = new Slots(engine.capacity, engine.limits, { ...settings, prefetch }, this);
    this.poll = new Poll(engine, stream, {
      wake: () => this.wake(),
      hasUnstarted: () => this.held > 0 && this.unstarted().length > 0,
      onPaused: () => this.onPaused(),
    });
  }

  get isEager(): boolean {
    return !this.round && this.hasUnchecked() && !this.stopping.signal.aborted;
  }

  start(): void {
    this.engine.capacity.join(this.slots);
    this.poll.start();
    this.wake();
  }

  /** There may be work: claim as soon as there is room. */
  wake(): void {
    this.unchecked = 'all';
    for (const feed of this.feeds) feed.onNews();
    this.onChange();
  }

  /** Claims no more, and gives back what has not started. Resolves when every result has been written. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.alarm.clear();
    this.poll.stop();
    this.engine.capacity.leave(this.slots);
    this.releaseUnstarted();
    this.onChange();
    await this.round;
    await this.until(() => this.held === this.overdue.size);
    await Promise.all(this.feeds.map((feed) => feed.close()));
  }

  /** Resolves when nothing is due or under way. Rejects if a claim fails, or if overdue handlers leave no room for one. */
  catchUp(): Promise<void> {
    this.drains++;
    return this.runDry().finally(() => this.drains--);
  }

  status(): ConsumerStatus {
    const resumesAt = Math.min(...this.feeds.map((feed) => feed.resumesAt ?? Infinity));
    return {
      stream: this.stream,
      maxConcurrentHandlers: this.settings.maxConcurrentHandlers,
      running: this.slots.running,
      prefetched: this.slots.buffered,
      overdue: [...this.overdue, ...this.unsettled().filter((run) => run.isOverdue)].flatMap(({ claims }) =>
        claims.map(({ id, row }) => ({ id, type: row.type })),
      ),
      ...this.last,
      ...(!this.engine.limits.quarantine.admits('none') && { quarantined: true }),
      ...(resumesAt < Infinity && { resumesAt: new Date(resumesAt) }),
    };
  }

  mayHaveWork(route: Route): boolean {
    return this.unchecked === 'all' || this.unchecked.has(route);
  }

  claim(allowance: Allowance): void {
    this.context.runInAsyncScope(() => {
      this.round = this.claimOnce(allowance).then(() => {
        this.round = undefined;
        this.onChange();
      });
    });
  }

  onSettled(execution: Execution, settlements: readonly Settlement[]): void {
    this.finished++;
    for (const { state, delay } of settlements) {
      if (state === 'New' && !delay) this.unchecked = 'all';
      else if (delay && delay < ALARM_HORIZON_MS && !this.stopping.signal.aborted) this.alarm.ringIn(delay);
    }
    const { route, pass } = execution.claims[0]!;
    // Its place in a throttle is free.
    if (pass) this.onNewsFor(this.feedOf(route));
    if (execution.claims.some(({ row }) => row.ordered)) {
      // The key's next message keeps its due time, which may lie behind the cursor.
      for (const feed of this.feeds) feed.resetCursor();
      this.unchecked = 'all';
    }
    if (execution.state === 'overdue') this.overdue.add(execution);
  }

  onDone(execution: Execution): void {
    this.held--;
    if (this.overdue.size > 0) this.overdue.delete(execution);
  }

  onChange(): void {
    this.engine.capacity.serve();
    if (this.watchers.length > 0) for (const check of this.watchers.splice(0)) check();
  }

  private async runDry(): Promise<void> {
    this.last = { ...this.last, claimError: undefined };
    this.wake();
    const isIdle = (): boolean => this.held === this.overdue.size && !this.hasUnchecked() && !this.round;
    const isOver = (): boolean => isIdle() || this.last.claimError !== undefined || this.stopping.signal.aborted;
    while (!isOver()) {
      await this.until(() => isOver() || this.isHeldUp());
      const freed = this.until(() => isOver() || !this.isHeldUp());
      await within(this.engine.settings.shutdownTimeout, 'A handler', freed).catch(() => {
        const names = this.status().overdue.map(({ id, type }) => `'${type}' ${id}`);
        throw new MessagingError(
          `Cannot drain the stream '${this.stream}'. Handlers that ignored their signal still take up its places: ${names.join(', ')}.`,
        );
      });
    }
    const { claimError } = this.last;
    if (claimError) throw Object.assign(new Error(), claimError);
  }

  private async claimOnce(allowance: Allowance): Promise<void> {
    const { leases, reporter, settings, store } = this.engine;
    if (leases.isStale()) {
      // Or this worker could claim anew what it is still running, or has run but not yet recorded.
      this.slots.accept([]);
      return leases.renewSoon();
    }
    const left = new Set(this.unchecked === 'all' ? this.engine.limits.routes : this.unchecked);
    for (const { route } of allowance.routes) left.delete(route);
    this.unchecked = left;
    this.poll.onClaiming();
    const sentAt = now();
    // Each claim puts off the poll, so a busy feed would keep it from the others.
    for (const other of this.feeds) {
      if (other !== allowance.feed && sentAt - other.claimedAt > settings.pollInterval) this.recheck(other.routes);
    }
    let haul: Runs;
    try {
      if (store.pool.isClosed()) throw store.pool.closedError();
      haul = await (allowance.feed as Feed).claim(allowance, this.drains > 0);
    } catch (error) {
      this.slots.accept([]);
      this.last = { ...this.last, claimError: describeError(error) };
      if (!this.stopping.signal.aborted) reporter.problem('claim messages', error);
      // In a later microtask, since until then this round is not yet known to be under way.
      await Promise.resolve();
      this.wake();
      return pause(troubleDelay(++this.failures), this.stopping.signal);
    }
    this.accept(haul, allowance, sentAt);
  }

  private accept({ runs, surplus, paused, more }: Runs, allowance: Allowance, sentAt: number): void {
    this.failures = 0;
    this.last = { paused, lastClaimAt: new Date() };
    this.hasBacklog = more;
    if (more) this.recheck(allowance.feed.routes);
    for (const { route, limit } of allowance.routes) {
      const isFull = limit < allowance.limit && runs.filter(([claim]) => claim!.route === route).length >= limit;
      if (isFull) this.recheck([route]);
    }
    const executions = Array.from(runs, (claims) => new Execution(this, claims, sentAt));
    this.held += executions.length;
    this.engine.leases.hold(executions);
    this.slots.accept(executions);
    const cancelled = executions.filter(({ claims }) => claims.some(({ row }) => row.cancelRequested));
    const isHalted = paused || this.stopping.signal.aborted;
    if (isHalted || cancelled.length > 0 || surplus?.size) {
      this.engine.capacity.together(() => {
        for (const run of cancelled) for (const { id, row } of run.claims) if (row.cancelRequested) run.cancel(id);
        if (isHalted) this.releaseUnstarted();
        for (const run of executions) if (surplus?.has(run.claims) && run.isWaiting) run.interrupt('shutdown');
      });
    }
    this.poll.onClaimed(runs.length);
  }

  private feedOf(route: Route): Feed {
    return this.feeds.find(({ routes }) => routes.includes(route))!;
  }

  private onNewsFor(feed: Feed): void {
    feed.onNews();
    this.recheck(feed.routes);
  }

  private recheck(routes: readonly Route[]): void {
    if (this.unchecked !== 'all') for (const route of routes) this.unchecked.add(route);
  }

  private onPaused(): void {
    this.last = { ...this.last, paused: true };
    this.releaseUnstarted();
  }

  private hasUnchecked(): boolean {
    return this.unchecked === 'all' || this.unchecked.size > 0;
  }

  /** Whether nothing more can happen until an overdue handler returns. */
  private isHeldUp(): boolean {
    const overdue = [...this.overdue, ...this.withheld];
    if (overdue.length >= this.settings.maxConcurrentHandlers) return true;
    if (this.round || this.held > overdue.length + this.slots.buffered) return false;
    if (this.withheld.size > 0) return true;
    return overdue.some(
      ({ needs, claims }) => needs.place && (this.slots.buffered > 0 || this.mayHaveWork(claims[0]!.route)),
    );
  }

  private unsettled(): Execution[] {
    return this.engine.leases.held().filter((execution) => execution.supervisor === this);
  }

  private unstarted(): Execution[] {
    return this.unsettled().filter((execution) => !execution.hasStarted);
  }

  private releaseUnstarted(): void {
    this.engine.capacity.together(() => this.unstarted().forEach((execution) => execution.interrupt('shutdown')));
  }

  private async until(condition: () => boolean): Promise<void> {
    while (!condition()) await new Promise<void>((resolve) => this.watchers.push(resolve));
  }
}

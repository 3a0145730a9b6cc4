import { describeError, type ErrorInfo } from '../core/error-info';
import { MessagingError } from '../core/errors';
import type { ConsumerSettings } from '../core/settings';
import { pause, troubleDelay, within } from '../core/waiting';
import type { Settlement } from '../storage/records';
import { Alarm } from './alarm';
import type { Claim } from './claim';
import { Claimer } from './claimer';
import type { Executor, OnSettled } from './executor';
import type { Leases } from './leases';
import { Quota, type HostCaps } from './quota';
import type { Runtime } from './runtime';
import { Slots } from './slots';

const MAX_BATCH = 2500;
const FASTEST_POLL_MS = 25;
/** A retry that is due sooner than this sets a timer. One that is due later is found by a poll. */
const ALARM_HORIZON_MS = 60_000;
/**
 * After this many empty claims with no news of work, a consumer stops queueing for permits until it is woken or polls.
 * Idle consumers that each hold a permit that the other lacks would otherwise swap them for ever.
 */
const MAX_EMPTY_CLAIMS = 3;

/** A snapshot of one consumer. */
export interface ConsumerStatus {
  readonly stream: string;
  readonly maxConcurrentHandlers: number;
  readonly running: number;
  readonly prefetched: number;
  /** Handlers that ignored their signal after a timeout or a lost claim, and still take up a slot. */
  readonly overdue: readonly { readonly id: string; readonly type: string }[];
  readonly paused: boolean;
  readonly lastClaimAt?: Date;
  /** Why the last claim failed, if it did. */
  readonly claimError?: ErrorInfo;
}

/** The claim loop of one stream: it keeps the slots and the prefetch buffer full, and no fuller. */
export class Consumer {
  /** How many claims have ended so far. */
  finished = 0;
  private readonly capacity: number;
  private readonly slots: Slots;
  private readonly quota: Quota;
  private readonly claimer: Claimer;
  private readonly alarm = new Alarm(() => this.wake());
  private readonly stopping = new AbortController();
  /** Claims whose result is not yet written. They count against the capacity, so a slow database slows the claims. */
  private unsettled = 0;
  /** Settled, but with a handler that has not returned. */
  private readonly overdue = new Set<Claim>();
  private occupied = 0;
  private mayHaveWork = true;
  private isClaiming = false;
  private emptyClaims = 0;
  private pollDelay: number;
  private last: Pick<ConsumerStatus, 'paused' | 'lastClaimAt' | 'claimError'> = { paused: false };
  private resumeLoop: (() => void) | undefined;
  private watchers: (() => void)[] = [];
  private loop: Promise<void> | undefined;

  constructor(
    private readonly runtime: Runtime,
    readonly stream: string,
    private readonly settings: ConsumerSettings,
    caps: HostCaps,
    private readonly leases: Leases,
    executor: Executor,
  ) {
    this.capacity = settings.maxConcurrentHandlers + settings.prefetch;
    this.pollDelay = runtime.settings.pollInterval;
    this.claimer = new Claimer(runtime, stream, this.capacity, () => this.wake());
    this.quota = new Quota([...runtime.registry.routes.values()], caps, settings.prefetch > 0, () => this.onPermit());
    const onSettled: OnSettled = (claim, settlement) => this.onSettled(claim, settlement);
    this.slots = new Slots(
      settings.maxConcurrentHandlers,
      (claim) => executor.execute(claim, onSettled),
      (claim) => this.onSlotFreed(claim),
    );
  }

  start(): void {
    this.loop = this.run();
  }

  /** There may be work: claim as soon as there is room. */
  wake(): void {
    this.emptyClaims = 0;
    this.mayHaveWork = true;
    this.changed();
  }

  /** Claims no more, and gives back what has not started. Resolves when every result has been written. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.alarm.clear();
    this.changed();
    this.releaseUnstarted();
    await this.loop;
    await this.until(() => this.unsettled === 0);
    await this.claimer.abandonUnanswered().catch(() => undefined);
  }

  /** Resolves when nothing is due or under way. Rejects if a claim fails, or if overdue handlers leave no room for one. */
  async catchUp(): Promise<void> {
    this.last = { ...this.last, claimError: undefined };
    this.wake();
    const isIdle = (): boolean =>
      this.unsettled === 0 && !this.mayHaveWork && !this.isClaiming && !this.quota.isWaiting;
    const isOver = (): boolean => isIdle() || this.last.claimError !== undefined || this.stopping.signal.aborted;
    while (!isOver()) {
      await this.until(() => isOver() || this.isHeldUp());
      const freed = this.until(() => isOver() || !this.isHeldUp());
      await within(this.runtime.settings.shutdownTimeout, 'A handler', freed).catch(() => {
        const names = [...this.overdue].map(({ id, row }) => `'${row.type}' ${id}`).join(', ');
        throw new MessagingError(
          `Cannot drain the stream '${this.stream}'. Handlers that ignored their signal still take up its places: ${names}.`,
        );
      });
    }
    const { claimError } = this.last;
    if (claimError) throw Object.assign(new Error(), claimError);
  }

  status(): ConsumerStatus {
    return {
      stream: this.stream,
      maxConcurrentHandlers: this.settings.maxConcurrentHandlers,
      running: this.slots.running,
      prefetched: this.slots.buffered,
      overdue: [...this.overdue].map(({ id, row }) => ({ id, type: row.type })),
      ...this.last,
    };
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    let failures = 0;
    while (!signal.aborted) {
      if (!this.mayHaveWork || this.room() === 0) {
        await this.sleep();
      } else if (this.leases.isStale) {
        // Or this worker could claim anew what it is still running, or has run but not yet recorded.
        await this.leases.renewSoon();
      } else if (await this.claim()) {
        failures = 0;
      } else {
        await pause(troubleDelay(++failures), signal);
      }
    }
    this.quota.giveBack();
  }

  /** How many to claim now. With a buffer, it waits for room for a good batch, and leaves half for the next. */
  private room(): number {
    const room = this.capacity - this.occupied;
    if (this.settings.prefetch === 0) return room;
    const batch = Math.min(Math.max(Math.ceil(this.capacity / 2), this.slots.free), MAX_BATCH);
    return room * 2 >= batch || this.slots.free > 0 ? Math.min(room, batch) : 0;
  }

  /** Whether nothing more can happen until an overdue handler returns. */
  private isHeldUp(): boolean {
    if (this.unsettled > 0 || this.overdue.size === 0) return false;
    return this.room() === 0 || (this.quota.isWaiting && [...this.overdue].some(({ typePermit }) => typePermit));
  }

  private async claim(): Promise<boolean> {
    this.mayHaveWork = false;
    this.isClaiming = true;
    try {
      const room = this.room();
      const size = this.quota.reserve(room, Math.min(this.slots.free, room));
      const { claims, paused, more } = await this.claimer.claim(size);
      this.last = { paused, lastClaimAt: new Date() };
      this.mayHaveWork ||= more;
      this.accept(claims, size.charged);
      if (paused) this.slots.releaseBuffer();
      return true;
    } catch (error) {
      this.quota.giveBack();
      this.mayHaveWork = true;
      this.last = { ...this.last, claimError: describeError(error) };
      if (!this.stopping.signal.aborted) this.runtime.reporter.problem('claim messages', error);
      return false;
    } finally {
      this.isClaiming = false;
      this.changed();
    }
  }

  private accept(claims: Claim[], charged: number): void {
    claims.forEach((claim, index) => {
      this.quota.assign(claim, index < charged);
      this.unsettled++;
      this.leases.held.add(claim);
      if (this.stopping.signal.aborted) claim.interrupt('shutdown');
    });
    this.emptyClaims = claims.length > 0 ? 0 : this.emptyClaims + 1;
    if (this.emptyClaims > MAX_EMPTY_CLAIMS) this.quota.giveBack();
    else this.quota.finish();
    this.occupied += claims.length;
    this.slots.add(claims);
    // With no notifications, polling speeds up while there is work and slows down again when there is none.
    const { workerStore, settings } = this.runtime;
    const delay = claims.length > 0 ? FASTEST_POLL_MS : this.pollDelay * 2;
    if (!workerStore.canListen) this.pollDelay = Math.min(delay, settings.pollInterval);
  }

  private async sleep(): Promise<void> {
    this.quota.giveBack();
    const poll = this.mayHaveWork ? undefined : setTimeout(() => this.wake(), this.pollDelay);
    await new Promise<void>((resolve) => (this.resumeLoop = resolve));
    clearTimeout(poll);
  }

  private releaseUnstarted(): void {
    for (const claim of [...this.leases.held]) {
      if (claim.stream === this.stream && claim.phase === 'waiting') claim.interrupt('shutdown');
    }
  }

  /** A permit that cannot be used now must not be kept from other consumers. */
  private onPermit(): void {
    if (!this.isClaiming && !(this.resumeLoop && this.room() > 0)) this.quota.giveBack();
    this.mayHaveWork = true;
    this.changed();
  }

  private onSettled(claim: Claim, { delay }: Settlement): void {
    this.unsettled--;
    this.finished++;
    this.emptyClaims = 0;
    if (delay !== null && delay < ALARM_HORIZON_MS && !this.stopping.signal.aborted) this.alarm.ringIn(delay);
    if (claim.row.ordered || delay === 0) this.mayHaveWork = true;
    if (claim.hasLeftSlot) this.vacate(claim);
    else if (claim.isAbandoned) this.overdue.add(claim);
    this.changed();
  }

  private onSlotFreed(claim: Claim): void {
    claim.hasLeftSlot = true;
    if (claim.isAbandoned) this.overdue.delete(claim);
    if (claim.heldAt < 0) this.vacate(claim);
    this.changed();
  }

  private vacate(claim: Claim): void {
    this.occupied--;
    claim.typePermit?.give();
  }

  private changed(): void {
    if (this.resumeLoop && (this.stopping.signal.aborted || (this.mayHaveWork && this.room() > 0))) {
      this.resumeLoop();
      this.resumeLoop = undefined;
    }
    if (this.watchers.length > 0) for (const check of this.watchers.splice(0)) check();
  }

  private async until(condition: () => boolean): Promise<void> {
    while (!condition()) await new Promise<void>((resolve) => this.watchers.push(resolve));
  }
}

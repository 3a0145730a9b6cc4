import type { HeartbeatResult } from '../storage/records';
import { clearTimeout, now, setTimeout } from '../support/timers';
import { troubleDelay } from '../support/waiting';
import type { Claim } from './claim';
import type { Runtime } from './runtime';

/** A run whose claims are to be kept alive. Its times are by `now()`. */
export interface Leased {
  readonly claims: readonly Claim[];
  readonly claimedAt: number;
  /** The leases are sure to hold for `lease` from then. */
  readonly renewedAt: number;
  readonly hasStarted: boolean;
  readonly isSettled: boolean;
  /** Whether the quarantine keeps it waiting, and is not making room for it. */
  readonly isHeldBack: boolean;
  onRenewed(sentAt: number): void;
  /** Someone has asked to cancel one of its messages. */
  cancel(id: string): void;
  interrupt(cause: 'lost' | 'shutdown', delay?: number): void;
}

/** Renews the leases of all claims that this worker holds, and passes on what it learns: losses and cancels. */
export class Leases<Run extends Leased = Leased> {
  renewedAt: Date | undefined;
  private failures = 0;
  /** An array, since a Set that turns over this fast keeps its past members alive until a full garbage collection. */
  private runs: Run[] = [];
  /** Lost or locked at the last renewal, so that another at once would do nothing for them. */
  private missed = new Set<Leased>();
  private sentAt = 0;
  private answeredAt = 0;
  private waiters: (() => void)[] = [];
  private isWanted = false;
  private isStopping = false;
  private endWait: (() => void) | undefined;
  private loop: Promise<void> | undefined;
  private hasWarnedOfTwin = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly onCancelRequests: () => void,
  ) {}

  /** Whether the last renewal failed. */
  get isFailing(): boolean {
    return this.failures > 0;
  }

  hold(runs: readonly Run[]): void {
    for (const run of runs) this.runs.push(run);
  }

  /** The runs whose result is not yet written. */
  held(): Run[] {
    this.forgetSettled();
    return [...this.runs];
  }

  /** Whether some lease may run out before a claim gets to the database, as after a freeze or an outage. */
  isStale(): boolean {
    const limit = now() - (this.runtime.settings.lease * 5) / 6;
    this.forgetSettled();
    return this.runs.some((run) => run.renewedAt <= limit && !this.missed.has(run));
  }

  /**
   * Whether a run may start. Its own lease must hold. And if handlers have kept the event loop from renewing the
   * others, that comes first, since this handler may block it too.
   */
  isFresh(run: Leased, at: number): boolean {
    const { lease } = this.runtime.settings;
    const lastChance = Math.max(this.answeredAt, this.runs[0]?.claimedAt ?? at);
    return at < run.renewedAt + lease && (at - lastChance < lease / 5 || this.isFailing);
  }

  /** Resolves once this instance is registered, or rejects with the reason it could not be. */
  async start(): Promise<void> {
    await this.renew();
    this.loop = this.keepRenewing();
  }

  async stop(): Promise<void> {
    this.isStopping = true;
    this.endWait?.();
    for (const resume of this.waiters.splice(0)) resume();
    await this.loop;
  }

  /** Resolves after the next renewal has been tried, which is at once unless it would fail or miss `run` again. */
  renewSoon(run?: Leased): Promise<void> {
    if (this.isStopping) return Promise.resolve();
    if (!(run && this.missed.has(run))) this.isWanted = true;
    if (this.isWanted && !this.isFailing) this.endWait?.();
    return new Promise((resolve) => this.waiters.push(resolve));
  }

  private forgetSettled(): void {
    this.runs = this.runs.filter((run) => !run.isSettled);
  }

  private async keepRenewing(): Promise<void> {
    while (!this.isStopping) {
      await this.untilDue();
      if (this.isStopping) return;
      const waiters = this.waiters.splice(0);
      this.isWanted = false;
      try {
        await this.renew();
        this.failures = 0;
      } catch (error) {
        this.failures++;
        if (!this.isStopping) this.runtime.reporter.problem('renew leases', error);
      }
      for (const resume of waiters) resume();
    }
  }

  /** Claims are renewed every tenth of a lease, which leaves the rest of it for a blocked event loop. */
  private async untilDue(): Promise<void> {
    const { lease } = this.runtime.settings;
    if (this.isFailing) return this.wait(Math.min(troubleDelay(this.failures), lease / 3));
    for (const part of [1 / 10, 2 / 10, 3 / 10, 1 / 3]) {
      if (this.isWanted || this.isStopping) return;
      await this.wait(this.sentAt + part * lease - now());
      if (this.held().length > 0) return;
    }
  }

  private wait(millis: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, Math.max(millis, 0));
      this.endWait = () => resolve(clearTimeout(timer));
    });
  }

  private async renew(): Promise<void> {
    const sentAt = (this.sentAt = now());
    const { capacity } = this.runtime;
    const runs = this.held();
    capacity.together(() => {
      for (const run of runs) if (!run.hasStarted) this.giveUpWaiting(run, sentAt - run.claimedAt);
    });
    const owners = runs.flatMap((run) => run.claims.map(() => run));
    const claims = runs.flatMap((run) => run.claims);
    let result: HeartbeatResult;
    try {
      result = await this.runtime.workerStore.heartbeat(claims);
    } finally {
      this.answeredAt = now();
    }
    this.renewedAt = new Date();
    this.missed = new Set([...result.lost, ...result.skipped].map((index) => owners[index]!));
    for (const run of runs) if (!this.missed.has(run)) run.onRenewed(sentAt);
    capacity.together(() => {
      for (const index of result.lost) owners[index]!.interrupt('lost');
      for (const index of result.cancelRequested) owners[index]!.cancel(claims[index]!.id);
    });
    if (result.hasCancelRequests) this.onCancelRequests();
    // Under the default id, a start leaves the claims of a live namesake alone.
    if (result.hasTwin && this.runtime.settings.instanceId !== undefined) this.warnOfTwin();
  }

  /** What the quarantine holds back goes sooner. A suspect stays away for a poll, so that other workers can take it. */
  private giveUpWaiting(run: Leased, waited: number): void {
    const { stuckAfter, lease, pollInterval } = this.runtime.settings;
    if (waited > stuckAfter) run.interrupt('shutdown');
    else if (waited > lease && run.isHeldBack)
      run.interrupt('shutdown', run.claims[0]!.row.recovered ? Math.min(pollInterval, lease) : undefined);
  }

  private warnOfTwin(): void {
    if (this.hasWarnedOfTwin) return;
    this.hasWarnedOfTwin = true;
    const { reporter, instanceId } = this.runtime;
    reporter.logger.warn(
      `Another live process has the instanceId '${instanceId}'. Each takes back the other's messages when it starts, ` +
        'so they can run twice. Give every process an instanceId of its own.',
    );
  }
}

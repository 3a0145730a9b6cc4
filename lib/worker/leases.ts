import type { HeartbeatResult } from '../storage/records';
import { clearTimeout, now, setTimeout } from '../support/timers';
import { failureBackoff } from '../support/waiting';
import type { Capacity } from './capacity';
import type { Claim } from './claim';
import type { WorkerServices } from './services';

/**
 * The times after a renewal, in parts of a lease, at which the next is considered. A worker that holds claims renews at the
 * first, which leaves nine tenths of the lease for a blocked event loop. An idle worker waits for the last.
 */
const RENEWAL_TIMES = [1 / 10, 2 / 10, 3 / 10, 1 / 3];
/** After this part of a lease without a renewal, the lease may expire before the next statement reaches the database. */
const NEARLY_EXPIRED = 5 / 6;
/** After this part of a lease without a renewal, no further handler starts until there has been one. */
const RENEWAL_IS_LATE = 1 / 5;

/** A run whose claims are to be kept alive. Its times are by `now()`. */
export interface LeasedRun {
  readonly claims: readonly Claim[];
  readonly claimedAt: number;
  /** When the last renewal that reached its claims was sent. Their leases are sure to hold for `lease` from then. */
  readonly renewedAt: number;
  readonly hasStarted: boolean;
  readonly isSettled: boolean;
  /** Whether the quarantine keeps it waiting, and is not making room for it. */
  readonly isQuarantined: boolean;
  onRenewed(sentAt: number): void;
  /** Someone has asked to cancel one of its messages. */
  cancel(id: string): void;
  /** Gives its messages back to the queue. They keep their due time, or are due again after `delay`. */
  release(delay?: number): void;
  interrupt(cause: 'lost'): void;
}

/**
 * Renews the leases of all the claims that a worker holds, with one heartbeat. It passes on to the runs what each heartbeat
 * tells it: that a claim is lost, or that someone has asked to cancel a message.
 *
 * This loop is not a maintenance task, since runs and claims wait for its single renewals.
 */
export class Leases<Run extends LeasedRun = LeasedRun> {
  renewedAt: Date | undefined;
  private failuresInARow = 0;
  /** Oldest first. It is an array, since a Set that turns over this fast keeps its past members alive for long. */
  private runs: Run[] = [];
  /** The runs that were lost or locked at the last renewal, so that another renewal at once would do nothing for them. */
  private missed = new Set<LeasedRun>();
  private sentAt = 0;
  private answeredAt = 0;
  /** Each is called when the next renewal has been tried. */
  private readonly waiters: (() => void)[] = [];
  private isRenewalWanted = false;
  private isStopping = false;
  private endWait: (() => void) | undefined;
  private loop: Promise<void> | undefined;
  private hasWarnedOfTwin = false;

  constructor(
    private readonly services: Pick<WorkerServices, 'workerStore' | 'settings' | 'reporter' | 'instanceId'>,
    private readonly capacity: Capacity,
    /** Called when a heartbeat finds that there are cancel requests, for any worker. */
    private readonly onCancelRequests: () => void,
  ) {}

  /** Whether the last renewal failed. */
  get isFailing(): boolean {
    return this.failuresInARow > 0;
  }

  hold(runs: readonly Run[]): void {
    for (const run of runs) this.runs.push(run);
  }

  /** The runs whose settlement has not been written yet. */
  held(): Run[] {
    this.forgetSettled();
    return [...this.runs];
  }

  /** Whether some lease may have expired by the time that a claim reaches the database, as after a freeze or an outage. */
  mayHaveExpired(): boolean {
    const limit = now() - this.services.settings.lease * NEARLY_EXPIRED;
    this.forgetSettled();
    return this.runs.some((run) => run.renewedAt <= limit && !this.missed.has(run));
  }

  /**
   * Whether a run may call its handlers now. Its own lease must hold. Also, a renewal that is late goes first. Handlers that
   * block the event loop have probably delayed it, and this handler might block it for as long again. That does not apply
   * while renewals fail, since waiting would not help.
   */
  mayStart(run: LeasedRun): boolean {
    const { lease } = this.services.settings;
    const at = now();
    const unrenewedSince = Math.max(this.answeredAt, this.runs[0]?.claimedAt ?? at);
    return at < run.renewedAt + lease && (at - unrenewedSince < lease * RENEWAL_IS_LATE || this.isFailing);
  }

  /** Resolves once the first heartbeat has registered this worker, or rejects with the reason why it could not. */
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

  /**
   * Resolves once the next renewal has been tried. That renewal is brought forward, unless the last one failed or missed
   * `run`, in which case trying at once would only spin.
   */
  renewSoon(run?: LeasedRun): Promise<void> {
    if (this.isStopping) return Promise.resolve();
    if (!(run && this.missed.has(run))) this.isRenewalWanted = true;
    if (this.isRenewalWanted && !this.isFailing) this.endWait?.();
    return new Promise((resolve) => this.waiters.push(resolve));
  }

  private forgetSettled(): void {
    this.runs = this.runs.filter((run) => !run.isSettled);
  }

  private async keepRenewing(): Promise<void> {
    while (!this.isStopping) {
      await this.untilRenewalIsDue();
      if (this.isStopping) return;
      const waiters = this.waiters.splice(0);
      this.isRenewalWanted = false;
      try {
        await this.renew();
        this.failuresInARow = 0;
      } catch (error) {
        this.failuresInARow++;
        if (!this.isStopping) this.services.reporter.problem('renew leases', error);
      }
      for (const resume of waiters) resume();
    }
  }

  private async untilRenewalIsDue(): Promise<void> {
    const { lease } = this.services.settings;
    if (this.isFailing) return this.wait(Math.min(failureBackoff(this.failuresInARow), lease / 3));
    for (const part of RENEWAL_TIMES) {
      if (this.isRenewalWanted || this.isStopping) return;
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
    const sentAt = now();
    this.sentAt = sentAt;
    const runs = this.held();
    this.capacity.together(() => {
      for (const run of runs) if (!run.hasStarted) this.releaseIfWaitedTooLong(run, sentAt - run.claimedAt);
    });
    const claims = runs.flatMap((run) => run.claims);
    const runOfClaim = runs.flatMap((run) => run.claims.map(() => run));
    let result: HeartbeatResult;
    try {
      result = await this.services.workerStore.heartbeat(claims);
    } finally {
      this.answeredAt = now();
    }
    this.renewedAt = new Date();
    this.missed = new Set([...result.lost, ...result.skipped].map((index) => runOfClaim[index]!));
    for (const run of runs) if (!this.missed.has(run)) run.onRenewed(sentAt);
    this.capacity.together(() => {
      for (const index of result.lost) runOfClaim[index]!.interrupt('lost');
      for (const index of result.cancelRequested) runOfClaim[index]!.cancel(claims[index]!.id);
    });
    if (result.hasCancelRequests) this.onCancelRequests();
    // Sharing the default id does no harm, since a worker that starts under it leaves the claims of a live twin alone.
    if (result.hasTwin && this.services.settings.instanceId !== undefined) this.warnOfTwin();
  }

  /**
   * Gives back a run that has not started, so that another worker can take it: after `stuckAfter`, or after one lease if the
   * quarantine is what holds it up. A suspect is delayed for one poll, or this worker would claim it again at once.
   */
  private releaseIfWaitedTooLong(run: LeasedRun, waited: number): void {
    const { stuckAfter, lease, pollInterval } = this.services.settings;
    if (waited > stuckAfter) run.release();
    else if (waited > lease && run.isQuarantined)
      run.release(run.claims[0]!.row.recovered ? Math.min(pollInterval, lease) : undefined);
  }

  private warnOfTwin(): void {
    if (this.hasWarnedOfTwin) return;
    this.hasWarnedOfTwin = true;
    const { reporter, instanceId } = this.services;
    reporter.logger.warn(
      `Another live process has the instanceId '${instanceId}'. Each takes back the other's messages when it starts, ` +
        'so they can run twice. Give every process an instanceId of its own.',
    );
  }
}

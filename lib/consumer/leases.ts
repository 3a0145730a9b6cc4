import { troubleDelay } from '../core/waiting';
import type { HeartbeatResult } from '../storage/records';
import { JobWorker } from '../workers/job-worker';
import type { Claim } from './claim';
import { HeldClaims } from './held-claims';
import type { Runtime } from './runtime';

/** Renews the leases of all claims that this worker holds, and passes on what it learns: losses and cancels. */
export class Leases {
  readonly held = new HeldClaims();
  renewedAt: Date | undefined;
  /** Whether the last renewal failed. */
  isFailing = false;
  private readonly period: number;
  private readonly worker: JobWorker;
  private failures = 0;
  private hasWarnedOfTwin = false;
  private sweep: Promise<unknown> | undefined;
  private isStopping = false;
  /** Lost or locked at the last renewal, so that another at once would do nothing for them. */
  private missed = new Set<Claim>();
  private waiters: (() => void)[] = [];

  constructor(private readonly runtime: Runtime) {
    this.period = Math.floor(runtime.settings.lease / 3);
    const { logger } = runtime.settings;
    this.worker = new JobWorker({ name: 'leases', period: this.period, process: () => this.beat(), logger });
  }

  /** Whether some lease may run out before a claim gets to the database, as after a freeze or an outage. */
  get isStale(): boolean {
    const soon = performance.now() + this.period / 2;
    for (const claim of this.held) if (claim.validUntil <= soon && !this.missed.has(claim)) return true;
    return false;
  }

  /** Resolves once this instance is registered, or rejects with the reason it could not be. */
  async start(): Promise<void> {
    await this.renew();
    await this.worker.start();
  }

  async stop(): Promise<void> {
    this.isStopping = true;
    for (const resume of this.waiters.splice(0)) resume();
    await this.worker.stop();
  }

  /** Resolves after the next renewal has been tried, which is at once unless it would fail or miss `claim` again. */
  renewSoon(claim?: Claim): Promise<void> {
    if (this.isStopping) return Promise.resolve();
    if (!this.isFailing && !(claim && this.missed.has(claim))) this.worker.trigger();
    return new Promise((resolve) => this.waiters.push(resolve));
  }

  /** Resolves once the cancel requests made so far have been looked at. Serving one can free an ordering key. */
  async serveCancelRequests(): Promise<void> {
    await this.renewSoon();
    await this.sweep;
  }

  private async beat(): Promise<void> {
    const waiters = this.waiters.splice(0);
    try {
      await this.renew();
      this.failures = 0;
    } catch (error) {
      this.failures++;
      if (!this.isStopping) this.runtime.reporter.problem('renew leases', error);
    }
    // Those who asked during the renewal that ends an outage have triggered nothing.
    if (this.isFailing && this.failures === 0 && this.waiters.length > 0) this.worker.trigger();
    this.isFailing = this.failures > 0;
    this.worker.period = this.isFailing ? Math.min(troubleDelay(this.failures), this.period) : this.period;
    for (const resume of waiters) resume();
  }

  private async renew(): Promise<void> {
    const { workerStore, settings } = this.runtime;
    const claims = [...this.held];
    const sentAt = performance.now();
    // A claim that has waited this long to start is given back. One that runs has its own timeout.
    for (const claim of claims) {
      if (claim.phase === 'waiting' && sentAt - claim.since > settings.stuckAfter) claim.interrupt('shutdown');
    }
    const result = await workerStore.heartbeat(claims);
    this.renewedAt = new Date();
    this.missed = new Set([...result.lost, ...result.skipped].map((index) => claims[index]!));
    for (const claim of claims) if (!this.missed.has(claim)) claim.validUntil = sentAt + settings.lease;
    for (const index of result.lost) claims[index]!.interrupt('lost');
    for (const index of result.cancelRequested) claims[index]!.interrupt('cancel');
    this.followUp(result);
  }

  private followUp({ hasTwin, hasCancelRequests }: HeartbeatResult): void {
    const { workerStore, reporter, instanceId } = this.runtime;
    if (hasTwin && !this.hasWarnedOfTwin) {
      this.hasWarnedOfTwin = true;
      reporter.logger.warn(
        `Another live process has the instanceId '${instanceId}'. Each takes back the other's messages when it starts, ` +
          'so they can run twice. Give every process an instanceId of its own.',
      );
    }
    if (!hasCancelRequests) return;
    this.sweep ??= workerStore
      .sweepCancelRequests()
      .catch((error: unknown) => this.isStopping || reporter.problem('serve cancel requests', error))
      .finally(() => (this.sweep = undefined));
  }
}

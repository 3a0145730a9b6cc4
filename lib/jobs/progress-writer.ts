import type { Progress } from '../contracts/handler';
import type { ClaimRef } from '../storage/records';
import { replace } from '../storage/writes';
import { Mutex } from '../support/mutex';
import { clearTimeout, now, setTimeout } from '../support/timers';
import type { FeatureServices } from '../worker/extension';

/** The least time from one write to the next. */
const INTERVAL_MS = 250;

/**
 * Stores the progress of one run of a job. It uses the worker's own connections, so that the progress can be read while
 * the job's transaction is still open.
 */
export class ProgressWriter {
  private latest: Progress = {};
  private isUnwritten = false;
  private nextWriteAt = 0;
  private timer: NodeJS.Timeout | undefined;
  private readonly mutex = new Mutex();

  constructor(
    private readonly services: Pick<FeatureServices, 'runWriter' | 'reporter'>,
    private readonly claim: ClaimRef,
  ) {}

  /**
   * If a write is due, this waits for it. So the progress is stored even from a loop that awaits nothing else, in which
   * no timer could fire.
   */
  async report(given: Progress): Promise<void> {
    this.latest = { ...this.latest, ...given };
    this.isUnwritten = true;
    if (now() >= this.nextWriteAt) await this.flush();
    else this.timer ??= setTimeout(() => void this.flush(), Math.min(this.nextWriteAt - now(), INTERVAL_MS));
  }

  /**
   * Resolves when all reported progress has been written. A failed write is reported as a problem, and does not fail
   * the job.
   */
  flush(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.nextWriteAt = Infinity;
    return this.mutex.run(() => this.write());
  }

  private async write(): Promise<void> {
    const { claim } = this;
    const { runWriter, reporter } = this.services;
    try {
      if (!this.isUnwritten) return;
      this.isUnwritten = false;
      const writes = [replace('job_progress', { id: claim.id, progress: JSON.stringify(this.latest) })];
      await runWriter.write({ claim, writes }, () => false);
    } catch (error) {
      this.isUnwritten = true;
      reporter.problem("record a job's progress", error);
    } finally {
      this.nextWriteAt = now() + INTERVAL_MS;
    }
  }
}

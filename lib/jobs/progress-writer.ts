import type { Progress } from '../contracts/handler';
import type { ClaimRef } from '../storage/records';
import { replace } from '../storage/writer';
import { clearTimeout, now, setTimeout } from '../support/timers';
import type { RunWriter } from '../worker/run-writer';
import type { Runtime } from '../worker/runtime';

/** The least time from one write to the next. */
const INTERVAL_MS = 250;

/** Stores the progress of one run, on the worker's own connections, so that it shows while the job's transaction is open. */
export class ProgressWriter {
  private latest: Progress = {};
  private isUnwritten = false;
  private nextWriteAt = 0;
  private timer: NodeJS.Timeout | undefined;
  private writing: Promise<void> = Promise.resolve();

  constructor(
    private readonly runtime: Runtime,
    private readonly writer: RunWriter,
    private readonly claim: ClaimRef,
  ) {}

  /** It waits for a write when one is due, so a loop that never yields otherwise still gets its progress out. */
  async report(given: Progress): Promise<void> {
    this.latest = { ...this.latest, ...given };
    this.isUnwritten = true;
    if (now() >= this.nextWriteAt) await this.flush();
    else this.timer ??= setTimeout(() => void this.flush(), Math.min(this.nextWriteAt - now(), INTERVAL_MS));
  }

  /** Resolves when all that was reported has been written. A failure is reported, and does not fail the job. */
  flush(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.nextWriteAt = Infinity;
    return (this.writing = this.writing.then(() => this.write()));
  }

  private async write(): Promise<void> {
    const { claim, writer, runtime } = this;
    try {
      if (!this.isUnwritten) return;
      this.isUnwritten = false;
      const writes = [replace('job_progress', { id: claim.id, progress: JSON.stringify(this.latest) })];
      await writer.write({ claim, writes }, () => false);
    } catch (error) {
      this.isUnwritten = true;
      runtime.reporter.problem("record a job's progress", error);
    } finally {
      this.nextWriteAt = now() + INTERVAL_MS;
    }
  }
}

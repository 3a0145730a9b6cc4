import type { Progress } from '../contracts/handler';

/**
 * Keeps the progress that a workflow's function reports, until the replay has caught up with earlier runs. If each
 * report were written at once, every replay would take the stored progress back to the start.
 *
 * The function never waits for the write. A run knows only of waits for steps, so it would deliver the next resolution,
 * or end, while the function was still waiting for the write.
 */
export class ProgressBuffer {
  private buffered: Progress | undefined;

  constructor(private readonly store: (progress: Progress) => Promise<void>) {}

  add(progress: Progress): void {
    this.buffered = { ...this.buffered, ...progress };
  }

  /**
   * Starts the write. It need not be awaited: the job's `ProgressWriter` reports its own failures, and is flushed
   * before the message is settled.
   */
  flush(): void {
    if (this.buffered) this.store(this.buffered).catch(() => undefined);
    this.buffered = undefined;
  }
}

import { pause, troubleDelay } from '../core/waiting';
import { isPlainSuccess, type Settlement, type SettleResult } from '../storage/records';
import type { Runtime } from './runtime';

export interface PendingSettlement {
  readonly settlement: Settlement;
  /** Called once. With no result, the write was given up and the claim is left to its lease. */
  done(result: SettleResult | undefined): void;
}

interface Lane {
  readonly maxBatch: number;
  readonly waiting: PendingSettlement[];
  isBusy: boolean;
}

/**
 * Writes results in batches. There is no delay to tune: what finishes while one write is under way joins the next.
 * Plain successes have a lane of their own, so that a few failures do not take the rest off the fast statement.
 */
export class Settler {
  private readonly successes: Lane = { maxBatch: 5000, waiting: [], isBusy: false };
  private readonly others: Lane = { maxBatch: 200, waiting: [], isBusy: false };
  private readonly closing = new AbortController();

  constructor(private readonly runtime: Runtime) {}

  submit(entry: PendingSettlement): void {
    const lane = isPlainSuccess(entry.settlement) ? this.successes : this.others;
    lane.waiting.push(entry);
    if (lane.isBusy) return;
    lane.isBusy = true;
    setImmediate(() => void this.flush(lane));
  }

  close(): void {
    this.closing.abort();
  }

  private async flush(lane: Lane): Promise<void> {
    while (lane.waiting.length > 0) {
      const batch = lane.waiting.splice(0, lane.maxBatch);
      const giveUpAt = performance.now() + this.runtime.settings.stuckAfter;
      let failure = await this.write(batch);
      let failures = 0;
      // While the database is away, the lane waits with its batch and nothing else tries.
      while (failure === 'transient' && (await this.backOff(++failures, giveUpAt))) failure = await this.write(batch);
      if (failure) void this.isolate(batch, failures, giveUpAt);
    }
    lane.isBusy = false;
  }

  /** Halves a batch that the database refuses, so that one bad row holds up neither its neighbours nor the lane. */
  private async isolate(batch: PendingSettlement[], failures: number, giveUpAt: number): Promise<void> {
    if (!(await this.backOff(batch.length > 1 ? 1 : failures + 1, giveUpAt))) {
      for (const entry of batch) entry.done(undefined);
      return;
    }
    const middle = Math.ceil(batch.length / 2);
    for (const half of [batch.slice(0, middle), batch.slice(middle)]) {
      if (half.length > 0 && (await this.write(half))) void this.isolate(half, failures + 1, giveUpAt);
    }
  }

  private async write(batch: PendingSettlement[]): Promise<'transient' | 'refused' | undefined> {
    const { workerStore, reporter } = this.runtime;
    let results: SettleResult[];
    try {
      results = await workerStore.settle(batch.map(({ settlement }) => settlement));
    } catch (error) {
      if (!this.closing.signal.aborted) reporter.problem('record the results of messages', error);
      return workerStore.isTransient(error) ? 'transient' : 'refused';
    }
    batch.forEach((entry, index) => entry.done(results[index]));
    return undefined;
  }

  /** Waits before another try. Resolves with whether there should be one. */
  private async backOff(failures: number, giveUpAt: number): Promise<boolean> {
    if (performance.now() > giveUpAt) return false;
    await pause(troubleDelay(failures), this.closing.signal);
    return !this.closing.signal.aborted;
  }
}

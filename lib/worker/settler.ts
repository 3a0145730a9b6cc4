import type { ErrorInfo } from '../contracts/error-info';
import { isPlainSuccess, type Settlement, type SettleResult } from '../storage/records';
import { describeError } from '../support/describe-error';
import { now, setImmediate } from '../support/timers';
import { pause, troubleDelay } from '../support/waiting';
import { plainerForms } from './plainer-forms';
import type { Runtime } from './runtime';
import { toStored, type Decided } from './settlement';

export interface Submitter {
  /** Called once. Where a result is missing, the write was given up and the claim is left to its lease. */
  onWritten(settlements: readonly Decided[], results: readonly (SettleResult | undefined)[]): void;
}

/** One of the settlements of a run. */
interface Entry {
  readonly submitter: Submitter;
  readonly all: readonly Decided[];
  readonly index: number;
  /** Shared by the entries of a run that has several. */
  readonly results: Map<number, SettleResult | undefined> | undefined;
}

interface Line {
  readonly maxBatch: number;
  readonly waiting: Entry[];
  isBusy: boolean;
}

/**
 * Writes results in batches. There is no delay to tune: what finishes while one write is under way joins the next.
 * Plain successes have a line of their own, so that a few failures do not take the rest off the fast statement.
 */
export class Settler {
  private readonly successes: Line = { maxBatch: 5000, waiting: [], isBusy: false };
  private readonly others: Line = { maxBatch: 500, waiting: [], isBusy: false };
  private readonly closing = new AbortController();
  /** The results whose last write failed, and why. */
  private readonly unwritten = new Map<Entry, ErrorInfo>();

  constructor(private readonly runtime: Runtime) {}

  /** Why a result that still waits could not be written, if there is one. */
  get error(): ErrorInfo | undefined {
    return this.unwritten.values().next().value;
  }

  submit(all: readonly Decided[], submitter: Submitter): void {
    const results = all.length > 1 ? new Map<number, SettleResult | undefined>() : undefined;
    for (let index = 0; index < all.length; index++) {
      const line = isPlainSuccess(all[index]!) ? this.successes : this.others;
      line.waiting.push({ submitter, all, index, results });
      if (line.isBusy) continue;
      line.isBusy = true;
      setImmediate(() => void this.flush(line));
    }
  }

  close(): void {
    this.closing.abort();
  }

  private async flush(line: Line): Promise<void> {
    while (line.waiting.length > 0) {
      const batch = line.waiting.splice(0, line.maxBatch);
      const giveUpAt = now() + this.runtime.settings.stuckAfter;
      let failure = await this.write(batch);
      let failures = 0;
      // While the database is away, the line waits with its batch and nothing else tries.
      while (failure === 'transient' && (await this.backOff(++failures, giveUpAt))) failure = await this.write(batch);
      if (failure) void this.isolate(batch, failures, giveUpAt);
    }
    line.isBusy = false;
  }

  /** Halves a batch that the database refuses, so that one bad row holds up neither its neighbours nor the line. */
  private async isolate(batch: Entry[], failures: number, giveUpAt: number): Promise<void> {
    if (!(await this.backOff(batch.length > 1 ? 1 : failures + 1, giveUpAt))) return this.finish(batch, []);
    const middle = Math.ceil(batch.length / 2);
    for (const half of [batch.slice(0, middle), batch.slice(middle)]) {
      const tries = batch.length > 1 ? 0 : failures + 1;
      if (half.length > 0 && (await this.writeSomehow(half, tries))) void this.isolate(half, tries, giveUpAt);
    }
  }

  /** A single result that is refused is recorded as best it can be. */
  private async writeSomehow(batch: Entry[], tries: number): Promise<'transient' | 'refused' | undefined> {
    let failure = await this.write(batch);
    for (const form of batch.length === 1 ? plainerForms(storedForm(batch[0]!), tries) : []) {
      if (failure === 'refused') failure = await this.write(batch, [form]);
    }
    return failure;
  }

  private async write(
    batch: Entry[],
    settlements = batch.map(storedForm),
  ): Promise<'transient' | 'refused' | undefined> {
    const { workerStore, reporter } = this.runtime;
    let results: SettleResult[];
    try {
      results = await workerStore.settle(settlements);
    } catch (thrown) {
      const error = describeError(thrown);
      for (const entry of batch) this.unwritten.set(entry, error);
      if (!this.closing.signal.aborted) reporter.problem('record the results of messages', thrown);
      return workerStore.isTransient(thrown) ? 'transient' : 'refused';
    }
    this.finish(batch, results);
    return undefined;
  }

  private finish(batch: Entry[], results: readonly SettleResult[]): void {
    if (this.unwritten.size > 0) for (const entry of batch) this.unwritten.delete(entry);
    this.runtime.capacity.together(() => batch.forEach((entry, index) => report(entry, results[index])));
  }

  /** Waits before another try. Resolves with whether there should be one. */
  private async backOff(failures: number, giveUpAt: number): Promise<boolean> {
    if (now() > giveUpAt) return false;
    await pause(troubleDelay(failures), this.closing.signal);
    return !this.closing.signal.aborted;
  }
}

function storedForm({ all, index }: Entry): Settlement {
  return toStored(all[index]!);
}

function report({ submitter, all, index, results }: Entry, result: SettleResult | undefined): void {
  if (!results) return submitter.onWritten(all, [result]);
  if (results.set(index, result).size < all.length) return;
  const inOrder = all.map((_, position) => results.get(position));
  submitter.onWritten(all, inOrder);
}

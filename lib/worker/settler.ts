import type { ErrorInfo } from '../contracts/error-info';
import { isPlainSuccess, type Settlement, type SettleResult } from '../storage/records';
import { isTooLarge, lengthOf, takeBatch } from '../storage/write-sizes';
import { describeError } from '../support/describe-error';
import { now, setImmediate } from '../support/timers';
import { pause, troubleDelay } from '../support/waiting';
import { isUnrelatedToValues } from '../storage/refusals';
import { plainerForms, TRIES_AS_GIVEN } from './plainer-forms';
import type { Runtime } from './runtime';
import { toStored, type Decided } from './settlement';

export interface Submitter {
  /** Called once. Where a result is missing, the write was given up and the claim is left to its lease. */
  onWritten(settlements: readonly Decided[], results: readonly (SettleResult | undefined)[]): void;
  /** What to write in place of a settlement that the database does not take, if anything. */
  substituteFor(settlement: Decided, index: number, refusal: unknown): Decided | undefined;
}

/** One of the settlements of a run. */
interface Entry {
  readonly submitter: Submitter;
  readonly all: Decided[];
  readonly index: number;
  /** Shared by the entries of a run that has several. */
  readonly results: Map<number, SettleResult | undefined> | undefined;
}

/** Why a write failed. One that is not transient may be the fault of a single row. */
interface Failure {
  readonly error: unknown;
  readonly isTransient: boolean;
}

interface Line {
  /** Removes the next batch from `waiting`. */
  readonly take: (waiting: Entry[]) => Entry[];
  readonly waiting: Entry[];
  isBusy: boolean;
}

/**
 * Writes results in batches. There is no delay to tune: what finishes while one write is under way joins the next.
 * Plain successes have a line of their own, so that a few failures do not take the rest off the fast statement.
 */
export class Settler {
  private readonly successes: Line = { take: (waiting) => waiting.splice(0, 5000), waiting: [], isBusy: false };
  private readonly others: Line = {
    take: (waiting) => takeBatch(waiting, 500, lengthOfEntry),
    waiting: [],
    isBusy: false,
  };
  private readonly closing = new AbortController();
  /** The results whose last write failed, and why. */
  private readonly unwritten = new Map<Entry, ErrorInfo>();

  constructor(private readonly runtime: Runtime) {}

  /** Why a result that still waits could not be written, if there is one. */
  get error(): ErrorInfo | undefined {
    return this.unwritten.values().next().value;
  }

  submit(all: Decided[], submitter: Submitter): void {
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
      const batch = line.take(line.waiting);
      const giveUpAt = now() + this.runtime.settings.stuckAfter;
      let failure = await this.write(batch);
      let failures = 0;
      // While the database is away, the line waits with its batch and nothing else tries.
      while (failure?.isTransient && (await this.backOff(++failures, giveUpAt))) failure = await this.write(batch);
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
  private async writeSomehow(batch: Entry[], tries: number): Promise<Failure | undefined> {
    const failure = await this.write(batch);
    return batch.length === 1 && failure ? this.writeLess(batch[0]!, failure, tries) : failure;
  }

  private async writeLess(entry: Entry, first: Failure, tries: number): Promise<Failure | undefined> {
    let failure: Failure | undefined = first;
    for (const form of isTooLarge(first.error) ? [] : plainerForms(storedForm(entry), tries)) {
      if (failure && !failure.isTransient) failure = await this.write([entry], [form]);
    }
    if (!failure || !this.isHopeless(failure, tries)) return failure;

    const { all, index, submitter } = entry;
    const given = all[index]!;
    const substitute = submitter.substituteFor(given, index, failure.error);
    if (!substitute) return failure;
    all[index] = substitute;
    failure = await this.write([entry]);
    if (failure && isTooLarge(failure.error)) failure = await this.writeLess(entry, failure, tries);
    // The database refuses more than this one row, so the row may yet be stored as it was.
    if (failure) all[index] = given;
    return failure;
  }

  /** Finished work is not failed over a lock or a missing grant, which pass or are mended, nor at a first refusal. */
  private isHopeless({ error, isTransient }: Failure, tries: number): boolean {
    if (isTooLarge(error)) return true;
    const mayPass = isTransient || isUnrelatedToValues(error) || this.runtime.workerStore.isLockTimeout(error);
    return !mayPass && tries >= TRIES_AS_GIVEN;
  }

  private async write(batch: Entry[], settlements = batch.map(storedForm)): Promise<Failure | undefined> {
    const { workerStore, reporter } = this.runtime;
    let results: SettleResult[];
    try {
      results = await workerStore.settle(settlements);
    } catch (thrown) {
      const error = describeError(thrown);
      for (const entry of batch) this.unwritten.set(entry, error);
      if (!this.closing.signal.aborted) reporter.problem('record the results of messages', thrown);
      return { error: thrown, isTransient: !isTooLarge(thrown) && workerStore.isTransient(thrown) };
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

function lengthOfEntry({ all, index }: Entry): number {
  const { writes, followUp, error } = all[index]!;
  return lengthOf(writes, followUp ? [followUp] : []) + (error ? error.message.length + (error.stack?.length ?? 0) : 0);
}

function report({ submitter, all, index, results }: Entry, result: SettleResult | undefined): void {
  if (!results) return submitter.onWritten(all, [result]);
  if (results.set(index, result).size < all.length) return;
  const inOrder = all.map((_, position) => results.get(position));
  submitter.onWritten(all, inOrder);
}

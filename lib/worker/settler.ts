import type { ErrorInfo } from '../contracts/error-info';
import { isPlainSuccess, type Settlement, type SettleResult } from '../storage/records';
import { isUnrelatedToValues } from '../storage/refusals';
import { isTooLarge, lengthOf, WRITE_BATCH_LIMITS } from '../storage/write-sizes';
import { BatchQueue } from '../support/batch-queue';
import { describeError } from '../support/describe-error';
import { now } from '../support/timers';
import { pause, failureBackoff } from '../support/waiting';
import type { Capacity } from './capacity';
import { fallbackForms, TRIES_AS_GIVEN } from './fallback-forms';
import type { WorkerServices } from './services';
import { toStored, type RunSettlement } from './settlement';

/** A plain success is only an id and a token, so a batch of them can be far larger than one of other writes. */
const MAX_ACKNOWLEDGEMENTS = 5000;

/** A run, as the settler sees it. */
export interface SettlementListener {
  /** Called once for all of a run's settlements. Where a result is missing, the write was given up, and the lease expires. */
  onWritten(settlements: readonly RunSettlement[], results: readonly (SettleResult | undefined)[]): void;
  /** What to write in place of a settlement that the database does not take, if there is anything. */
  substituteFor(settlement: RunSettlement, index: number, refusal: unknown): RunSettlement | undefined;
}

/** The settlements of one run. Those of a batch handler may be written in different batches. */
interface Submission {
  readonly listener: SettlementListener;
  readonly settlements: RunSettlement[];
  readonly results: (SettleResult | undefined)[];
  /** How many have been neither written nor given up. */
  unfinished: number;
}

/** One settlement of a submission. */
interface Entry {
  readonly submission: Submission;
  readonly index: number;
}

/** Why a write failed. A failure that is not transient may be the fault of a single settlement. */
interface Failure {
  readonly error: unknown;
  readonly isTransient: boolean;
}

/**
 * Writes the settlements of all runs, in batches.
 *
 * The work is done by then, so a settlement is not given up lightly. While the database is away, its batch is tried again
 * for up to `stuckAfter`. A batch that the database refuses is halved until the bad settlement stands alone, and that one
 * is then tried in simpler forms.
 */
export class Settler {
  /** Plain successes have a queue of their own, so that a few failures do not take them off the fast statement. */
  private readonly successes = new BatchQueue<Entry>({ maxCount: MAX_ACKNOWLEDGEMENTS }, (batch) => this.send(batch));
  private readonly others = new BatchQueue<Entry>({ ...WRITE_BATCH_LIMITS, lengthOf: lengthOfEntry }, (batch) =>
    this.send(batch),
  );
  private readonly closing = new AbortController();
  /** The settlements whose last write failed, and why. */
  private readonly unwritten = new Map<Entry, ErrorInfo>();

  constructor(
    private readonly services: Pick<WorkerServices, 'workerStore' | 'settings' | 'reporter'>,
    private readonly capacity: Capacity,
  ) {}

  /** Why a settlement that still waits could not be written, if there is one. */
  get error(): ErrorInfo | undefined {
    return this.unwritten.values().next().value;
  }

  submit(settlements: RunSettlement[], listener: SettlementListener): void {
    const submission: Submission = { listener, settlements, results: [], unfinished: settlements.length };
    settlements.forEach((settlement, index) => {
      (isPlainSuccess(settlement) ? this.successes : this.others).add({ submission, index });
    });
  }

  /** Gives up on the settlements that wait for another try. */
  close(): void {
    this.closing.abort();
  }

  private async send(batch: Entry[]): Promise<void> {
    const giveUpAt = now() + this.services.settings.stuckAfter;
    let failure = await this.write(batch);
    let failures = 0;
    // While the database is away, the queue waits behind this batch, so that only one write keeps trying.
    while (failure?.isTransient && (await this.backOff(++failures, giveUpAt))) failure = await this.write(batch);
    if (failure) void this.bisect(batch, failures, giveUpAt);
  }

  /** Writes a refused batch in halves, beside the queue, so that one bad settlement holds up no other. */
  private async bisect(batch: Entry[], failures: number, giveUpAt: number): Promise<void> {
    // Only the failures of a settlement that stands alone count towards its backoff and its simpler forms.
    const tries = batch.length > 1 ? 0 : failures + 1;
    if (!(await this.backOff(Math.max(tries, 1), giveUpAt))) return this.finish(batch, []);
    const middle = Math.ceil(batch.length / 2);
    for (const half of [batch.slice(0, middle), batch.slice(middle)]) {
      if (half.length === 0) continue;
      let failure = await this.write(half);
      if (failure && half.length === 1) failure = await this.writeFallback(half[0]!, failure, tries);
      if (failure) void this.bisect(half, tries, giveUpAt);
    }
  }

  /** Records a refused settlement as well as it can be: in a simpler form, or else as its run's substitute for it. */
  private async writeFallback(entry: Entry, refusal: Failure, tries: number): Promise<Failure | undefined> {
    let failure: Failure | undefined = refusal;
    for (const form of isTooLarge(refusal.error) ? [] : fallbackForms(storedForm(entry), tries)) {
      if (failure && !failure.isTransient) failure = await this.write([entry], [form]);
    }
    if (!failure || !this.isHopeless(failure, tries)) return failure;

    const { submission, index } = entry;
    const original = submission.settlements[index]!;
    const substitute = submission.listener.substituteFor(original, index, failure.error);
    if (!substitute) return failure;
    submission.settlements[index] = substitute;
    failure = await this.write([entry]);
    if (failure && isTooLarge(failure.error)) failure = await this.writeFallback(entry, failure, tries);
    // If the substitute is refused too, the fault may not be the original's, so the next try is with the original again.
    if (failure) submission.settlements[index] = original;
    return failure;
  }

  /** Finished work is not failed at a first refusal, nor over a lock or a missing right, which will pass or be mended. */
  private isHopeless({ error, isTransient }: Failure, tries: number): boolean {
    if (isTooLarge(error)) return true;
    const { connections } = this.services.workerStore;
    const mayPass = isTransient || isUnrelatedToValues(error) || connections.isLockTimeout(error);
    return !mayPass && tries >= TRIES_AS_GIVEN;
  }

  /** Makes one try. It resolves with the failure, if there is one. */
  private async write(batch: Entry[], settlements = batch.map(storedForm)): Promise<Failure | undefined> {
    const { workerStore, reporter } = this.services;
    let results: SettleResult[];
    try {
      results = await workerStore.settle(settlements);
    } catch (thrown) {
      const error = describeError(thrown);
      for (const entry of batch) this.unwritten.set(entry, error);
      if (!this.closing.signal.aborted) reporter.problem('record the results of messages', thrown);
      return { error: thrown, isTransient: !isTooLarge(thrown) && workerStore.connections.isTransient(thrown) };
    }
    this.finish(batch, results);
    return undefined;
  }

  /** Tells each run whose last settlement this is. With no results, the batch has been given up. */
  private finish(batch: Entry[], results: readonly SettleResult[]): void {
    if (this.unwritten.size > 0) for (const entry of batch) this.unwritten.delete(entry);
    this.capacity.together(() => {
      batch.forEach(({ submission, index }, n) => {
        submission.results[index] = results[n];
        if (--submission.unfinished === 0) submission.listener.onWritten(submission.settlements, submission.results);
      });
    });
  }

  /** Waits before another try. Resolves with whether there should be one. */
  private async backOff(failures: number, giveUpAt: number): Promise<boolean> {
    if (now() > giveUpAt) return false;
    await pause(failureBackoff(failures), this.closing.signal);
    return !this.closing.signal.aborted;
  }
}

function storedForm({ submission, index }: Entry): Settlement {
  return toStored(submission.settlements[index]!);
}

function lengthOfEntry({ submission, index }: Entry): number {
  const { writes, followUp, error } = submission.settlements[index]!;
  const ofError = error ? error.message.length + (error.stack?.length ?? 0) : 0;
  return lengthOf(writes, followUp ? [followUp] : []) + ofError;
}

import type { WorkerDialect } from '../storage/dialect';
import { isTooLarge, lengthOf, WRITE_BATCH_LIMITS } from '../storage/write-sizes';
import { writeWhileClaimed, type FencedWrite } from '../storage/write-while-claimed';
import { BatchQueue } from '../support/batch-queue';
import { now } from '../support/timers';
import { pause, failureBackoff } from '../support/waiting';
import { inAscii } from './fallback-forms';

const MAX_RETRY_DELAY_MS = 1000;

interface Entry {
  readonly write: FencedWrite;
  readonly isWanted: () => boolean;
  resolve(isHeld: boolean): void;
  reject(error: unknown): void;
}

/**
 * Stores what runs write before they are settled, such as progress and workflow steps, in batches. A write whose commit
 * gets no answer is sent again, so each must be safe to repeat.
 */
export class RunWriter {
  private readonly queue = new BatchQueue<Entry>(
    { ...WRITE_BATCH_LIMITS, lengthOf: ({ write }) => lengthOf(write.writes) },
    (batch) => this.send(batch),
  );

  constructor(
    private readonly connections: WorkerDialect,
    private readonly lease: number,
  ) {}

  /**
   * Resolves with false if the claim is lost. If the database is away, the write is tried again for up to one lease, for as
   * long as `isWanted` says so.
   */
  write(write: FencedWrite, isWanted: () => boolean): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const entry = { write, isWanted, resolve, reject };
      // A write with new messages, such as a workflow's children, can be large and would hold up the queue.
      if (write.messages) void this.send([entry]);
      else this.queue.add(entry);
    });
  }

  private async send(batch: Entry[], isFallback = false): Promise<void> {
    const { connections } = this;
    const giveUpAt = now() + this.lease;
    for (let failures = 1; ; failures++) {
      try {
        const writes = batch.map(({ write }) =>
          isFallback ? { ...write, writes: write.writes?.map(inAscii) } : write,
        );
        const isHeld = await connections.transaction((connection) => writeWhileClaimed(connection, writes));
        return batch.forEach((entry, index) => entry.resolve(isHeld[index]!));
      } catch (error) {
        if (isTooLarge(error) && batch.length === 1) return batch[0]!.reject(error);
        const isRefused = isTooLarge(error) || !connections.isTransient(error);
        if (isRefused && !isFallback) return void this.sendEach(batch);
        if (isRefused || now() > giveUpAt || !batch.some(({ isWanted }) => isWanted()))
          return batch.forEach((entry) => entry.reject(error));
      }
      await pause(Math.min(failureBackoff(failures), MAX_RETRY_DELAY_MS));
    }
  }

  /** Sends the writes of a refused batch one at a time and in ASCII, so that a bad write fails only its own run. */
  private async sendEach(batch: Entry[]): Promise<void> {
    for (const entry of batch) await this.send([entry], true);
  }
}

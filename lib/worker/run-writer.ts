import { writeWhileClaimed, type Fenced } from '../storage/fenced';
import { isTooLarge, lengthOf, takeBatch } from '../storage/write-sizes';
import { now, setImmediate } from '../support/timers';
import { pause, troubleDelay } from '../support/waiting';
import { inAscii } from './plainer-forms';
import type { Runtime } from './runtime';

const MAX_BATCH = 500;

interface Entry {
  readonly fenced: Fenced;
  readonly isWanted: () => boolean;
  resolve(isHeld: boolean): void;
  reject(error: unknown): void;
}

/** Stores what runs write on their way, in batches as the settler does. Each write must bear being repeated. */
export class RunWriter {
  private readonly waiting: Entry[] = [];
  private isBusy = false;

  constructor(private readonly runtime: Runtime) {}

  /** Resolves with false if the claim is lost. While `isWanted`, it waits out trouble of the database for a lease. */
  write(fenced: Fenced, isWanted: () => boolean): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const entry = { fenced, isWanted, resolve, reject };
      // Those with messages are large, and would hold up the rest.
      if (fenced.messages) return void this.send([entry]);
      this.waiting.push(entry);
      if (!this.isBusy) setImmediate(() => void this.flush());
      this.isBusy = true;
    });
  }

  private async flush(): Promise<void> {
    while (this.waiting.length > 0)
      await this.send(takeBatch(this.waiting, MAX_BATCH, ({ fenced }) => lengthOf(fenced.writes)));
    this.isBusy = false;
  }

  private async send(batch: Entry[], isPlain = false): Promise<void> {
    const { workerStore, settings } = this.runtime;
    const giveUpAt = now() + settings.lease;
    for (let failures = 1; ; failures++) {
      try {
        const all = batch.map(({ fenced }) => (isPlain ? { ...fenced, writes: fenced.writes?.map(inAscii) } : fenced));
        const holds = await workerStore.connections.transaction((connection) => writeWhileClaimed(connection, all));
        return batch.forEach((entry, index) => entry.resolve(holds[index]!));
      } catch (error) {
        if (isTooLarge(error) && batch.length === 1) return batch[0]!.reject(error);
        const isRefused = isTooLarge(error) || !workerStore.isTransient(error);
        // One at a time, so that a bad row fails only its own run.
        if (isRefused && !isPlain) return void this.sendEach(batch);
        if (isRefused || now() > giveUpAt || !batch.some(({ isWanted }) => isWanted()))
          return batch.forEach((entry) => entry.reject(error));
      }
      await pause(Math.min(troubleDelay(failures), 1000));
    }
  }

  private async sendEach(batch: Entry[]): Promise<void> {
    for (const entry of batch) await this.send([entry], true);
  }
}

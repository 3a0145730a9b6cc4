import type { Connection } from '../storage/connection';
import { BatchQueue } from '../support/batch-queue';
import { readHistories, type History } from './records';

/** A batch is small, because each workflow in it may have many steps. */
const MAX_BATCH = 100;

interface HistoryRequest {
  readonly id: string;
  resolve(history: History): void;
  reject(error: unknown): void;
}

/** Reads the steps of the workflows that start at about the same time in one statement. */
export class HistoryReader {
  private readonly queue = new BatchQueue<HistoryRequest>({ maxCount: MAX_BATCH }, async (batch) => {
    // The next batch does not wait for this one, which may hold a workflow with a very long history.
    void this.readBatch(batch);
  });

  constructor(private readonly connection: Connection) {}

  read(id: string): Promise<History> {
    return new Promise((resolve, reject) => this.queue.add({ id, resolve, reject }));
  }

  private async readBatch(batch: readonly HistoryRequest[]): Promise<void> {
    try {
      const ids = batch.map(({ id }) => id);
      const histories = await readHistories(this.connection, ids);
      for (const { id, resolve } of batch) resolve(histories.get(id)!);
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
  }
}

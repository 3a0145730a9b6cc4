import { LessThan } from 'typeorm';
import { JobWorker } from 'typeorm-outbox';
import { dataSource } from './database.js';
import { Stock } from './entities.js';

/** A periodic loop in each worker process. It runs at start, and stores nothing. */
export class StockWatcher extends JobWorker {
  constructor() {
    super({ period: '15m' });
  }

  protected override async process(): Promise<void> {
    for (const { item, quantity } of await dataSource.manager.findBy(Stock, { quantity: LessThan(5) })) {
      console.log(`low stock: ${quantity} ${item} left`);
    }
  }
}

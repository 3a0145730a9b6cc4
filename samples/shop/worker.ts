// The worker: consumers and handlers. Run as many as you like.
import { bindOptions, createHost, createMessaging } from 'typeorm-outbox';
import { streams } from './contracts.js';
import { database, dataSource } from './database.js';
import * as handlers from './handlers.js';
import * as jobs from './jobs.js';
import { StockWatcher } from './stock-watcher.js';

const messaging = createMessaging({
  dataSource,
  handlers: [handlers, jobs],
  // MESSAGING_* variables override these, and set any other option.
  ...bindOptions({ config: { streams, consumers: { payments: { maxConcurrentHandlers: 4 }, default: {} } } }),
});

const banner = {
  start: () => console.log(`ready as ${messaging.status()?.instanceId}`),
  stop: () => console.log('stopping'),
};

void createHost().add(database).add(messaging).add(StockWatcher).add(banner).run();

// A worker process.
import type { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { createHost, createMessaging } from 'typeorm-outbox';
import { LEASE_MS, POOL_SIZE, QUERY_TIMEOUT_MS, retry } from './contracts';
import { gauge, watchResources } from './gauge';
import { handlers, onWorkerEvent } from './handlers';
import { onConnectionReleased } from './handling';
import { dataSource, onOrder, persist, settings, tell } from './inside-child';

async function exhaustPool(millis: number): Promise<void> {
  const runners = Array.from({ length: POOL_SIZE }, () => dataSource.createQueryRunner());
  const held = sleep(millis);
  await Promise.allSettled(runners.map((runner) => runner.connect().then(() => held.then(() => runner.release()))));
  tell('poolFreed');
}

async function main(): Promise<void> {
  const { keepForMs } = settings;
  if (keepForMs) watchResources();
  onOrder((order) => {
    if (order.type === 'gauge') void gauge().then((reading) => tell('gauged', reading));
    if (order.type === 'exhaustPool') void exhaustPool(order.millis);
  });
  await persist(() => dataSource.initialize());
  const { master, pool } = dataSource.driver as { master?: EventEmitter; pool?: EventEmitter };
  master?.on('release', (_error, client) => onConnectionReleased(client));
  pool?.on('release', onConnectionReleased);
  const messaging = createMessaging({
    dataSource,
    instanceId: settings.instanceId,
    consumers: { default: { maxConcurrentHandlers: 20, prefetch: settings.prefetch } },
    handlers,
    retry,
    jobRetry: retry,
    lease: LEASE_MS,
    queryTimeout: QUERY_TIMEOUT_MS,
    pollInterval: 200,
    shutdownTimeout: 300,
    ...(keepForMs && { retention: { keepFor: keepForMs, sweepInterval: keepForMs / 6 } }),
  });
  messaging.events$.subscribe(onWorkerEvent);
  await persist(() => messaging.start());
  const running = createHost().add(messaging).run();
  tell('ready');
  await running;
  // There is no process.exit(): a timer or a socket that is left behind keeps the process alive, and fails the run.
  process.channel!.unref();
  await dataSource.destroy();
}

void main();

import type { BatchObservableCallback, Meter, ObservableGauge } from '@opentelemetry/api';
import type { Messaging } from '../index';
import { SYSTEM } from './conventions';
import { rowReader } from './row-reader';

/**
 * Reports the use of each throttle, until the returned function is called. Groups are not reported, because they have
 * too many distinct names to go on a metric.
 */
export function observeThrottles({ admin }: Messaging, meter: Meter): () => void {
  const gauge = (name: string, description: string, unit = '{message}'): ObservableGauge =>
    meter.createObservableGauge(`outbox.throttle.${name}`, { description, unit });
  const gauges = {
    running: gauge('running', 'Places in use on all hosts.'),
    limit: gauge('limit', 'Places on all hosts.'),
    due: gauge('due', 'Due messages that have not started.'),
    longestWait: gauge('longest_wait', 'How long the oldest due message has waited.', 's'),
  };
  const read = rowReader(
    'throttles',
    () => admin.throttles.list(),
    ({ name }) => name,
    { running: 0, due: 0, longestWait: 0 },
  );

  const collect: BatchObservableCallback = async (result) => {
    for (const { name, running, limits, due, longestWait } of await read()) {
      const labels = { 'messaging.system': SYSTEM, 'outbox.throttle.name': name };
      result.observe(gauges.running, running, labels);
      if (limits.concurrency !== undefined) result.observe(gauges.limit, limits.concurrency, labels);
      result.observe(gauges.due, due, labels);
      result.observe(gauges.longestWait, longestWait / 1000, labels);
    }
  };
  meter.addBatchObservableCallback(collect, Object.values(gauges));
  return () => meter.removeBatchObservableCallback(collect, Object.values(gauges));
}

import type { BatchObservableCallback, Meter, ObservableGauge } from '@opentelemetry/api';
import type { Messaging } from '../index';
import { destination, SYSTEM } from './conventions';
import { rowReader } from './row-reader';

const STATES = { due: 'due', delayed: 'delayed', parked: 'parked', inProgress: 'in_progress' } as const;
const EMPTY = { due: 0, delayed: 0, parked: 0, inProgress: 0, blocked: 0, unhandled: 0, throttled: 0, lag: 0 };

/**
 * Reports this process's slots in each stream, until the returned function is called. With `depth`, it also reads each
 * stream's backlog and lag from the database.
 */
export function observeStreams(messaging: Messaging, meter: Meter, { depth }: { depth: boolean }): () => void {
  const gauge = (name: string, description: string, unit: string): ObservableGauge =>
    meter.createObservableGauge(name, { description, unit });
  const backlog = gauge('outbox.depth', 'Unfinished messages.', '{message}');
  const lag = gauge('outbox.lag', 'The longest that a due message has waited for a worker.', 's');
  const blocked = gauge('outbox.blocked', 'Messages behind a failure of their ordering key.', '{message}');
  const unhandled = gauge('outbox.unhandled', 'Due messages that no live worker handles.', '{message}');
  const throttled = gauge('outbox.throttled', 'Due messages that wait for a throttle.', '{message}');
  const active = gauge('outbox.handlers.active', 'Slots in use in this process.', '{handler}');
  const limit = gauge('outbox.handlers.limit', 'Slots in this process.', '{handler}');

  const readDepth = rowReader(
    'depth and lag',
    () => messaging.admin.depth(),
    ({ stream, type }) => `${stream}\n${type}`,
    EMPTY,
  );
  // A stream stays in this set after its consumer has stopped, so that its gauges fall to 0.
  const streams = new Set<string>();
  const collect: BatchObservableCallback = async (result) => {
    const consumers = messaging.status()?.consumers ?? [];
    for (const { stream } of consumers) streams.add(stream);
    for (const stream of streams) {
      const consumer = consumers.find((candidate) => candidate.stream === stream);
      const labels = { 'messaging.system': SYSTEM, 'messaging.destination.name': stream };
      result.observe(active, consumer?.running ?? 0, labels);
      result.observe(limit, consumer?.maxConcurrentHandlers ?? 0, labels);
    }
    for (const row of depth ? await readDepth() : []) {
      const labels = destination(row.stream, row.type);
      result.observe(lag, row.lag / 1000, labels);
      result.observe(blocked, row.blocked, labels);
      result.observe(unhandled, row.unhandled, labels);
      result.observe(throttled, row.throttled, labels);
      for (const [field, state] of Object.entries(STATES)) {
        result.observe(backlog, row[field as keyof typeof STATES], { ...labels, 'outbox.message.state': state });
      }
    }
  };
  const gauges = [backlog, lag, blocked, unhandled, throttled, active, limit];
  meter.addBatchObservableCallback(collect, gauges);
  return () => meter.removeBatchObservableCallback(collect, gauges);
}

import type { BatchObservableCallback, MeterProvider } from '@opentelemetry/api';
import { z } from 'zod';
import { ConfigurationError, type Messaging } from '../index';
import { destination, meterOf, SYSTEM } from './conventions';
import { meterProviderOption, parseOptions } from './options';
import { rowReader } from './row-reader';
import { observeThrottles } from './throttles';

/** The options of {@link observeMessaging}. */
export interface ObserveOptions {
  /** Default: the global provider, which must be registered before `observeMessaging` is called. */
  meterProvider?: MeterProvider;
  /**
   * Whether each collection of metrics reads queue depth, lag and throttles from the database. All hosts read the same
   * figures, so one host is enough. Default: true.
   */
  depth?: boolean;
}

/** The result of {@link observeMessaging}. */
export interface MessagingObserver {
  /** Ends the observation. Call it before the DataSource is destroyed. */
  stop(): void;
}

const optionsSchema = z.strictObject({ meterProvider: meterProviderOption, depth: z.boolean().default(true) });

const STATES = { due: 'due', delayed: 'delayed', parked: 'parked', inProgress: 'in_progress' } as const;
const EMPTY = { due: 0, delayed: 0, parked: 0, inProgress: 0, blocked: 0, unhandled: 0, throttled: 0, lag: 0 };

/**
 * Reports queue depth, lag, throttles, busy handlers and the outcome of each attempt as OpenTelemetry metrics.
 *
 * @example
 * ```ts
 * const observer = observeMessaging(messaging);
 * // At shutdown, before the DataSource is destroyed:
 * observer.stop();
 * ```
 */
export function observeMessaging(messaging: Messaging, options: ObserveOptions = {}): MessagingObserver {
  if (typeof messaging?.admin !== 'object') {
    throw new ConfigurationError('observeMessaging: the first argument must be the result of createMessaging.');
  }
  const { meterProvider, depth } = parseOptions('observeMessaging', optionsSchema, options);
  const meter = meterOf(meterProvider);
  const attempts = meter.createCounter('outbox.attempts', { description: 'Claims that ended.', unit: '{attempt}' });
  const fired = meter.createCounter('outbox.schedule.fired', {
    description: 'Jobs that schedules wrote.',
    unit: '{job}',
  });
  const errors = meter.createCounter('outbox.errors', { description: "The worker's own failures.", unit: '{error}' });
  const gauge = (name: string, description: string, unit: string): ReturnType<typeof meter.createObservableGauge> =>
    meter.createObservableGauge(name, { description, unit });
  const backlog = gauge('outbox.depth', 'Unfinished messages.', '{message}');
  const lag = gauge('outbox.lag', 'The longest that a due message has waited for a worker.', 's');
  const blocked = gauge('outbox.blocked', 'Messages behind a failure of their ordering key.', '{message}');
  const unhandled = gauge('outbox.unhandled', 'Due messages that no live worker handles.', '{message}');
  const throttled = gauge('outbox.throttled', 'Due messages that wait for a throttle.', '{message}');
  const active = gauge('outbox.handlers.active', 'Slots in use in this process.', '{handler}');
  const limit = gauge('outbox.handlers.limit', 'Slots in this process.', '{handler}');

  const subscription = messaging.events$.subscribe((event) => {
    if (event.type === 'error') {
      errors.add(1, {
        'messaging.system': SYSTEM,
        'outbox.operation': event.operation,
        'error.type': event.error.name,
      });
    } else if (event.type === 'scheduleFired') {
      fired.add(1, destination(undefined, event.messageType));
    } else if (event.type !== 'started') {
      const error = 'error' in event && { 'error.type': event.error.name };
      attempts.add(1, { ...destination(event.stream, event.messageType), 'outbox.outcome': event.type, ...error });
    }
  });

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
  const stopThrottles = depth ? observeThrottles(messaging, meter) : undefined;
  return {
    stop() {
      stopThrottles?.();
      subscription.unsubscribe();
      meter.removeBatchObservableCallback(collect, gauges);
    },
  };
}

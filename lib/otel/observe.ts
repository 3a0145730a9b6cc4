import type { MeterProvider } from '@opentelemetry/api';
import { z } from 'zod';
import { ConfigurationError, type Messaging } from '../index';
import { meterOf } from './conventions';
import { countEvents } from './events';
import { meterProviderOption, parseOptions } from './options';
import { observeStreams } from './streams';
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
  const stopFunctions = [
    countEvents(messaging, meter),
    observeStreams(messaging, meter, { depth }),
    ...(depth ? [observeThrottles(messaging, meter)] : []),
  ];
  return { stop: () => stopFunctions.forEach((stop) => stop()) };
}

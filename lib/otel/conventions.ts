import { metrics, type Attributes, type Histogram, type Meter, type MeterProvider } from '@opentelemetry/api';

/** The name of the instrumentation scope, and the value of `messaging.system`. */
export const SYSTEM = 'typeorm-outbox';

/** The bucket boundaries that the messaging conventions advise, and further ones for handlers that run for minutes. */
const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 30, 60, 300, 1800];

export function meterOf(provider: MeterProvider = metrics.getMeterProvider()): Meter {
  return provider.getMeter(SYSTEM);
}

export function durationHistogram(meter: Meter, name: string, description: string): Histogram {
  return meter.createHistogram(name, { description, unit: 's', advice: { explicitBucketBoundaries: SECONDS } });
}

/** The attributes that say where a message goes. They have few enough distinct values to go on a metric. */
export function destination(stream: string | undefined, type: string): Attributes {
  return {
    'messaging.system': SYSTEM,
    ...(stream !== undefined && { 'messaging.destination.name': stream }),
    'outbox.message.type': type,
  };
}

export function operation(name: 'send' | 'process'): Attributes {
  return { 'messaging.operation.name': name, 'messaging.operation.type': name };
}

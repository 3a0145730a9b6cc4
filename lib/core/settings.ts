import type { DataSource } from 'typeorm';
import { z } from 'zod';
import { duration, timerDuration } from './duration';
import { ConfigurationError } from './errors';
import { DEFAULT_STREAM, name, streamName } from './fields';
import type { MessagingTelemetry, Middleware, Resolver } from './handler-contract';
import { LIMITS } from './limits';
import { loggerOption } from './logger';
import type { HandlerSource, MessagingOptions } from './options';
import { callback, integer, optionsObject, parseOrThrow } from './parse';
import { completeRetry, DEFAULT_RETRY, retryOptions, type RetryPolicy } from './retry';
import { quote } from './text';

/** It is written into SQL as an identifier, so it is held to characters that need no escaping. */
export const schemaName = z
  .string()
  .trim()
  .max(LIMITS.schemaName)
  .regex(/^[A-Za-z_][\w-]*$/, 'may hold only letters, digits, _ and -, and must start with a letter or _')
  .default('outbox');

const consumer = optionsObject({
  maxConcurrentHandlers: integer(1, 10_000).default(5),
  prefetch: integer(0, LIMITS.prefetch).default(0),
});

const retention = optionsObject({
  keepFor: duration().prefault('90d'),
  streams: z.record(streamName, duration()).default({}),
  sweepInterval: timerDuration(1).prefault('1h'),
  batchSize: integer(1, 100_000).default(1000),
});

const configShape = {
  streams: z.array(streamName).default([]),
  consumers: z.record(streamName, consumer).default({}),
  schema: schemaName,
  instanceId: name(LIMITS.identifier).optional(),
  pollInterval: timerDuration(1).prefault('1s'),
  notifications: z.boolean().default(true),
  retry: retryOptions.optional(),
  jobRetry: retryOptions.optional(),
  lease: timerDuration(1000).prefault('30s'),
  stuckAfter: timerDuration(1).prefault('30m'),
  retention: z.preprocess((value) => (typeof value === 'object' ? value : { keepFor: value }), retention).prefault({}),
  shutdownTimeout: timerDuration().prefault('30s'),
  queryTimeout: timerDuration(100).prefault('30s'),
  maxPayloadBytes: integer(1, LIMITS.payloadBytes).default(1024 * 1024),
  misfireThreshold: duration().prefault('1m'),
  onScheduleChange: z.enum(['adopt', 'keep']).default('adopt'),
};

export const messagingConfig = optionsObject(configShape);

const messagingOptions = optionsObject({
  dataSource: z.custom<DataSource>((value) => 'createQueryRunner' in Object(value), 'must be a TypeORM DataSource'),
  ...configShape,
  handlers: z.array(z.custom<HandlerSource>()).default([]),
  resolve: callback<Resolver>().optional(),
  middleware: callback<Middleware>().optional(),
  currentManager: callback<NonNullable<MessagingOptions['currentManager']>>().optional(),
  telemetry: z
    .custom<MessagingTelemetry>(
      (value) => 'enqueue' in Object(value) && 'run' in Object(value),
      'must have the methods enqueue and run',
    )
    .optional(),
  logger: loggerOption,
});

/** The options once checked: defaults filled in, and durations in milliseconds. */
export interface Settings extends Readonly<z.output<typeof messagingOptions>> {
  readonly retry: RetryPolicy;
  readonly jobRetry: RetryPolicy;
}

export type ConsumerSettings = z.output<typeof consumer>;

export function resolveSettings(options: MessagingOptions): Settings {
  const parsed = parseOrThrow(messagingOptions, options, 'Bad messaging options');
  const streams = [...new Set([DEFAULT_STREAM, ...parsed.streams])];
  for (const stream of Object.keys(parsed.consumers)) requireStream(streams, stream, 'Bad consumers');
  for (const stream of Object.keys(parsed.retention.streams)) requireStream(streams, stream, 'Bad retention.streams');
  const retry = completeRetry(parsed.retry, DEFAULT_RETRY);
  return { ...parsed, streams, retry, jobRetry: completeRetry(parsed.jobRetry, { ...retry, maxAttempts: 1 }) };
}

/** Catches a misspelt stream, where messages would wait for ever. */
export function requireStream(
  declared: readonly string[],
  stream: string,
  subject: string,
  Failure: new (message: string) => Error = ConfigurationError,
): void {
  if (declared.includes(stream)) return;
  const known = declared.map(quote).join(', ');
  throw new Failure(`${subject}: the stream ${quote(stream)} is not declared. Add it to 'streams', or use ${known}.`);
}

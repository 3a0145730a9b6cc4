import { z } from 'zod';
import { ConfigurationError } from '../contracts/errors';
import type { ErrorHook, MessagingTelemetry, Middleware, Resolver } from '../contracts/handler';
import { LIMITS } from '../contracts/limits';
import type { Logger } from '../contracts/logger';
import type { HandlerSource, MessagingOptions } from '../contracts/options';
import type { RetryPolicy } from '../contracts/retry';
import { deletionAge, duration, looksLikeAnotherUnit, timerDuration } from './duration';
import { DEFAULT_STREAM, name, streamName } from './fields';
import { loggerOption } from './logger';
import { optionsRecord } from './options-record';
import { callback, integer, optionsObject, parseOrThrow } from './parse';
import { completeJobRetry, completeRetry, DEFAULT_RETRY, retryOptions, type Budget } from './retry';
import { quote } from './text';

/** The schema's name is written into SQL as an identifier, so it may hold only characters that need no escaping. */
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
  keepFor: deletionAge().prefault('90d'),
  streams: optionsRecord(streamName, deletionAge()).default({}),
  sweepInterval: timerDuration(1).prefault('1h'),
  batchSize: integer(1, 100_000).default(1000),
});

const configShape = {
  streams: z.array(streamName).default([]),
  consumers: optionsRecord(streamName, consumer).default({}),
  schema: schemaName,
  instanceId: name(LIMITS.identifier).optional(),
  pollInterval: timerDuration(1).prefault('1s'),
  notifications: z.boolean().default(true),
  retry: retryOptions.optional(),
  jobRetry: retryOptions.optional(),
  lease: timerDuration(1000).prefault('30s'),
  stuckAfter: timerDuration(1).prefault('30m'),
  retention: z.preprocess((value) => (typeof value === 'object' ? value : { keepFor: value }), retention).prefault({}),
  shutdownTimeout: timerDuration().prefault('20s'),
  queryTimeout: timerDuration(100).prefault('30s'),
  maxPayloadBytes: integer(1, LIMITS.payloadBytes).default(1024 * 1024),
  misfireThreshold: duration().prefault('1m'),
  onScheduleChange: z.enum(['adopt', 'keep']).default('adopt'),
};

export const messagingConfig = optionsObject(configShape);

const messagingOptions = optionsObject({
  dataSource: z.custom<MessagingOptions['dataSource']>(
    (value) => 'createQueryRunner' in Object(value),
    'must be a TypeORM DataSource',
  ),
  ...configShape,
  handlers: z.array(z.custom<HandlerSource>()).default([]),
  resolve: callback<Resolver>().optional(),
  middleware: callback<Middleware>().optional(),
  onError: callback<ErrorHook>().optional(),
  inherit: z.array(z.enum(['userId', 'entityId', 'metadata'])).default(['userId']),
  currentManager: callback<NonNullable<MessagingOptions['currentManager']>>().optional(),
  telemetry: z
    .custom<MessagingTelemetry>(
      (value) => 'enqueue' in Object(value) && 'run' in Object(value),
      'must have the methods enqueue and run',
    )
    .optional(),
  logger: loggerOption,
});

/** The options after they have been checked, with defaults filled in and durations in milliseconds. */
export interface Settings extends Readonly<z.output<typeof messagingOptions>> {
  readonly retry: RetryPolicy;
  readonly jobRetry: Budget;
  /** Whether `schema` was given, rather than left to its default. */
  readonly isSchemaChosen: boolean;
  /** Whether `consumers` was given and is empty, as `MESSAGING_CONSUMERS=none` makes it. */
  readonly isWebHost: boolean;
}

export type ConsumerSettings = z.output<typeof consumer>;

export function resolveSettings(options: MessagingOptions): Settings {
  const parsed = parseOrThrow(messagingOptions, options, 'Bad messaging options');
  const streams = [...new Set([DEFAULT_STREAM, ...parsed.streams])];
  for (const stream of Object.keys(parsed.consumers)) requireStream(streams, stream, 'Bad consumers');
  for (const stream of Object.keys(parsed.retention.streams)) requireStream(streams, stream, 'Bad retention.streams');
  const retry = completeRetry(parsed.retry, DEFAULT_RETRY);
  const jobRetry = completeJobRetry(parsed.jobRetry, retry);
  warnOfShortRetention(options.retention, parsed.logger);
  const isWebHost = options.consumers !== undefined && Object.keys(parsed.consumers).length === 0;
  return { ...parsed, streams, retry, jobRetry, isSchemaChosen: options.schema !== undefined, isWebHost };
}

/**
 * Warns of a retention that is a bare number, and was probably meant as days or seconds. It reads the option as it was
 * given and not as it was parsed, because an age with a unit is intended, however short it is.
 */
function warnOfShortRetention(given: MessagingOptions['retention'], logger: Logger): void {
  const { keepFor, streams = {} } = typeof given === 'object' ? given : { keepFor: given };
  const ofStreams = Object.entries(streams).map(([stream, age]) => [`streams.${stream}`, age] as const);
  for (const [option, age] of [['keepFor', keepFor] as const, ...ofStreams]) {
    const millis = Number(age);
    if (!looksLikeAnotherUnit(millis)) continue;
    logger.warn(
      `retention.${option} is ${millis} milliseconds, after which finished messages are deleted. ` +
        `If days or seconds were meant, write '${millis}d' or '${millis}s'. If not, write '${millis}ms'.`,
    );
  }
}

/** Throws unless the stream is declared. Messages in a misspelt stream would otherwise wait for ever. */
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

import { z } from 'zod';
import type {
  Definition,
  DefinitionOptions,
  FailureDefinition,
  MessageDefinition,
  PayloadSchema,
  SubscriptionDefinition,
} from '../contracts/definition';
import { ConfigurationError } from '../contracts/errors';
import { LIMITS } from '../contracts/limits';
import type { ThrottleDefinition } from '../contracts/throttles';
import { timerDuration } from '../support/duration';
import { DEFAULT_STREAM, FAILURE_SUFFIX, name, priority, streamName } from '../support/fields';
import { optionsObject, parseOrThrow } from '../support/parse';
import { retryOptions } from '../support/retry';
import { isStandardSchema } from '../support/standard-schema';
import { quote } from '../support/text';

export const typeName = name(LIMITS.typeName).refine(
  (value) => !value.endsWith(FAILURE_SUFFIX),
  `must not end in '${FAILURE_SUFFIX}', which marks a MessageFailed`,
);

export const schemaOption = z
  .custom<PayloadSchema>(isStandardSchema, 'must be a Standard Schema, such as one of zod, valibot or arktype')
  .optional();

export const definitionShape = {
  schema: schemaOption,
  stream: streamName.default(DEFAULT_STREAM),
  retry: retryOptions.optional(),
  timeout: timerDuration(1).optional(),
  priority: priority.default(0),
  failedStream: streamName.optional(),
  requireTenant: z.boolean().default(false),
  blockKeyOnFailure: z.boolean().default(false),
  throttle: z
    .custom<ThrottleDefinition>((value) => hasKind(value, 'throttle'), 'must be what defineThrottle() returned')
    .optional(),
};

const messageOptions = optionsObject(definitionShape);

/** Checks a definition's name and options, and freezes them together with its `.failed`. */
export function createDefinition<D extends Definition>(
  kind: D['kind'],
  storedName: string,
  schema: z.ZodType<z.output<typeof messageOptions>>,
  options: unknown,
  fixed?: Partial<D>,
): D {
  parseOrThrow(typeName, storedName, `The name of a ${kind}`);
  const settings = parseOrThrow(schema, options, `Bad definition of ${quote(storedName)}`);
  if (Object.hasOwn(settings, 'throttle') && !settings.throttle) {
    throw new ConfigurationError(
      `Bad definition of ${quote(storedName)}: throttle is undefined, so nothing would be limited. Look for a circular import.`,
    );
  }
  const definition = { ...settings, ...fixed, kind, name: storedName } as D;
  const failed: FailureDefinition = Object.freeze({
    kind: 'failure',
    name: storedName + FAILURE_SUFFIX,
    stream: settings.failedStream ?? settings.stream,
    source: definition,
  });
  // `failed` is not enumerable, since it points back at the definition and JSON.stringify would throw on the cycle.
  return Object.freeze(Object.defineProperty(definition, 'failed', { value: failed }));
}

/**
 * Declares a message type whose payload a schema checks. Web hosts and workers share the result.
 *
 * @example
 * ```ts
 * const OrderPaid = defineMessage('order.paid', {
 *   schema: z.object({ orderId: z.number() }),
 *   retry: { maxAttempts: 5 },
 * });
 * ```
 */
export function defineMessage<Output, Input>(
  name: string,
  options: DefinitionOptions & { schema: PayloadSchema<Output, Input> },
): MessageDefinition<Output, Input>;
/**
 * Declares a message type whose payload is the JSON type `T`. Nothing checks the payload's shape at run time.
 *
 * @example
 * ```ts
 * const OrderPaid = defineMessage<{ orderId: number }>('order.paid');
 * ```
 */
export function defineMessage<T = unknown>(name: string, options?: DefinitionOptions): MessageDefinition<T>;
export function defineMessage(storedName: string, options: DefinitionOptions = {}): MessageDefinition {
  return createDefinition<MessageDefinition>('message', storedName, messageOptions, options);
}

export type Kind = 'message' | 'job' | 'failure' | 'event' | 'subscription' | 'throttle' | 'signal';

/** The kind of a definition, or undefined for a value that is no definition. */
export function kindOf(value: unknown): Kind | undefined {
  const candidate = value as Partial<SubscriptionDefinition> | null | undefined;
  if (typeof candidate?.name !== 'string') return undefined;
  return candidate.kind === 'message' && candidate.event ? 'subscription' : candidate.kind;
}

/** Whether a value is a definition of one of these kinds. A subscription is also a definition of messages. */
export function hasKind(value: unknown, ...kinds: Kind[]): boolean {
  const kind = kindOf(value);
  return kind !== undefined && (kinds.includes(kind) || (kind === 'subscription' && kinds.includes('message')));
}

export function isSubscription(value: unknown): value is SubscriptionDefinition {
  return kindOf(value) === 'subscription';
}

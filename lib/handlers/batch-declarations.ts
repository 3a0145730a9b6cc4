import { z } from 'zod';
import type { MessageDefinition, SubscriptionDefinition } from '../contracts/definition';
import { ConfigurationError } from '../contracts/errors';
import type { BatchContext, BatchOptions, IBatchHandler } from '../contracts/handler';
import { LIMITS } from '../contracts/limits';
import type { Delivery, Message } from '../contracts/message';
import { hasKind } from '../enqueue/define-message';
import { duration } from '../support/duration';
import { integer, optionsObject, parseOrThrow } from '../support/parse';
import { declareClass, declareFunction, handlerOptions, messageDeclaration } from './declarations';
import type { Declaration, HandlerDecorator, HandlerRegistration } from './declarations';

const MAX_WAIT_MS = 3_600_000;

const batchOptions = optionsObject({
  size: integer(1, LIMITS.batchSize),
  wait: duration(0, MAX_WAIT_MS).default(0),
  acrossTenants: z.boolean().default(false),
  ...handlerOptions.shape,
});

type Batched = MessageDefinition | SubscriptionDefinition;

function batchDeclaration(type: Batched, options: unknown = {}): Declaration {
  if (hasKind(type, 'job', 'failure')) {
    throw new ConfigurationError(`'${type.name}' cannot be handled in batches. Only messages and subscriptions can.`);
  }
  const declaration = messageDeclaration(type);
  const { transactional, ...batch } = parseOrThrow(batchOptions, options, `Bad batch handler of '${type.name}'`);
  return { ...declaration, transactional, batch };
}

/** Marks a class as a subscriber of an event that takes many deliveries in one call. */
export function BatchHandler<T>(
  type: SubscriptionDefinition<T, unknown>,
  options: BatchOptions,
): HandlerDecorator<IBatchHandler<Delivery<T>>>;
/** Marks a class as the handler of a message type that takes many messages in one call. */
export function BatchHandler<T>(
  type: MessageDefinition<T, unknown>,
  options: BatchOptions,
): HandlerDecorator<IBatchHandler<Message<T>>>;
export function BatchHandler(type: Batched, options: BatchOptions): HandlerDecorator<object> {
  const declaration = batchDeclaration(type, options);
  return (...args) => void declareClass('BatchHandler', declaration, args);
}

/** Makes a function a subscriber of an event that takes many deliveries in one call. */
export function batchHandler<T>(
  type: SubscriptionDefinition<T, unknown>,
  run: (messages: Delivery<T>[], context: BatchContext) => unknown,
  options: BatchOptions,
): HandlerRegistration;
/**
 * Makes a function the handler of a message type that takes many messages in one call.
 *
 * @example
 * ```ts
 * const confirmOrders = batchHandler(
 *   OrderPlaced,
 *   async (messages, { manager }) => {
 *     const ids = messages.map(({ payload }) => payload.orderId);
 *     await manager.update(Order, ids, { confirmed: true });
 *   },
 *   { size: 100, wait: '1s' },
 * );
 * ```
 */
export function batchHandler<T>(
  type: MessageDefinition<T, unknown>,
  run: (messages: Message<T>[], context: BatchContext) => unknown,
  options: BatchOptions,
): HandlerRegistration;
export function batchHandler(
  type: Batched,
  run: HandlerRegistration['run'],
  options: BatchOptions,
): HandlerRegistration {
  return declareFunction(run, batchDeclaration(type, options));
}

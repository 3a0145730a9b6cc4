import { z } from 'zod';
import type { Definition, FailureDefinition, MessageDefinition, SubscriptionDefinition } from '../contracts/definition';
import { ConfigurationError } from '../contracts/errors';
import type { HandlerContext, HandlerOptions, IMessageHandler } from '../contracts/handler';
import type { Delivery, Message, MessageFailed } from '../contracts/message';
import { hasKind } from '../enqueue/define-message';
import { optionsObject, parseOrThrow } from '../support/parse';
import { quote } from '../support/text';

/** What a class or a function says that it handles. */
export interface Declaration {
  readonly definition: Definition | FailureDefinition;
  readonly transactional: boolean;
  /** The recurring schedules of a job. Only lib/jobs knows their shape. */
  readonly recurring: readonly object[];
  readonly batch?: Batching;
}

/** How the messages of a batch handler are gathered. */
export interface Batching {
  readonly size: number;
  readonly wait: number;
  readonly acrossTenants: boolean;
}

/** What `handler()` and `job()` return, for the `handlers` option. */
export interface HandlerRegistration {
  readonly run: (input: never, context: never) => unknown;
}

/** A class decorator, under both standard and `experimentalDecorators` compilation. */
export type HandlerDecorator<Instance> = (
  target: abstract new (...args: never[]) => Instance,
  context?: ClassDecoratorContext,
) => void;

// The symbol is a registered one, so that handlers declared through a second copy of the package are still found.
const DECLARATIONS = Symbol.for('typeorm-outbox.declarations');

export const handlerOptions = optionsObject({ transactional: z.boolean().default(false) });

export function declarationsOf(target: unknown): readonly Declaration[] {
  const declares = typeof target === 'function' || (typeof target === 'object' && target !== null);
  const declarations: unknown = declares && Reflect.get(target, DECLARATIONS);
  return Array.isArray(declarations) ? (declarations as Declaration[]) : [];
}

/** Whether a value is a class with `@MessageHandler`, `@Job` or `@RecurringJob`, or extends one. */
export function isHandlerClass(value: unknown): value is new (...args: never[]) => object {
  return typeof value === 'function' && declarationsOf(value).length > 0;
}

/** Decorators run from the bottom up, so each declaration goes in front, and the list is in the order of the source. */
function declare<T extends object>(target: T, declaration: Declaration): T {
  const own = Object.hasOwn(target, DECLARATIONS) ? declarationsOf(target) : [];
  const same = own.find(({ definition }) => definition === declaration.definition);
  const merged: Declaration = {
    definition: declaration.definition,
    transactional: declaration.transactional || (same?.transactional ?? false),
    recurring: [...declaration.recurring, ...(same?.recurring ?? [])],
    batch: declaration.batch ?? same?.batch,
  };
  const value = [merged, ...own.filter((other) => other !== same)];
  return Object.defineProperty(target, DECLARATIONS, { value, configurable: true });
}

/**
 * Declares a class, given the arguments that a decorator was called with. A build that checks no types lets a decorator
 * stand on a member, which is refused here. The second argument is then a context of another `kind` with standard
 * decorators. With `experimentalDecorators` it is the member's key, and the third may be a parameter's index.
 */
export function declareClass(decorator: string, declaration: Declaration, [target, where, index]: unknown[]): object {
  const { kind = 'class' } = Object(where) as { kind?: string };
  const isMember = kind !== 'class' || ['string', 'symbol'].includes(typeof where) || typeof index === 'number';
  if (typeof target === 'function' && !isMember) return declare(target, declaration);
  const { definition } = declaration;
  throw new ConfigurationError(
    `@${decorator} of '${definition.name}' must be on a class, not on a method or another member. ` +
      `Put it on a class that has the method ${methodOf(definition)}().`,
  );
}

/** The method by which a class handles a type. */
export function methodOf(definition: Declaration['definition']): 'execute' | 'handle' {
  return definition.kind === 'job' ? 'execute' : 'handle';
}

export function declareFunction(run: unknown, declaration: Declaration): HandlerRegistration {
  if (typeof run !== 'function') {
    throw new ConfigurationError(
      `The handler of '${declaration.definition.name}' must be a function, not ${quote(run)}.`,
    );
  }
  return declare({ run: run as HandlerRegistration['run'] }, declaration);
}

type Handled = MessageDefinition | SubscriptionDefinition | FailureDefinition;

export function messageDeclaration(type: Handled, options: HandlerOptions = {}): Declaration {
  if (!hasKind(type, 'message', 'failure')) {
    throw new ConfigurationError(
      `A message handler needs what defineMessage() returned, or its .failed. ${hintFor(type)}`,
    );
  }
  const { transactional } = parseOrThrow(handlerOptions, options, `Bad handler of '${type.name}'`);
  return { definition: type, transactional, recurring: [] };
}

/** What to do with a value that was given in place of a message's definition. */
function hintFor(type: Handled): string {
  if (hasKind(type, 'event')) return `An event is handled through a subscription: event.subscription('name').`;
  if (!hasKind(type, 'job')) return 'If it is undefined, look for a circular import.';
  const isWorkflow = 'isWorkflow' in type && type.isWorkflow;
  return isWorkflow ? 'Run a workflow with @Workflow or workflow().' : 'Run a job with @Job or job().';
}

/** Marks a class as a subscriber of an event. */
export function MessageHandler<T>(
  type: SubscriptionDefinition<T, unknown>,
  options?: HandlerOptions,
): HandlerDecorator<IMessageHandler<Delivery<T>>>;
/**
 * Marks a class as a handler of a message type.
 *
 * @example
 * ```ts
 * @MessageHandler(OrderPlaced, { transactional: true })
 * class MarkConfirmed {
 *   async handle({ payload }: Message<OrderPlaced>, { manager }: HandlerContext) {
 *     await manager.update(Order, payload.orderId, { confirmed: true });
 *   }
 * }
 * ```
 */
export function MessageHandler<T>(
  type: MessageDefinition<T, unknown>,
  options?: HandlerOptions,
): HandlerDecorator<IMessageHandler<Message<T>>>;
/** Marks a class as a handler of the failures of a message type or a job. */
export function MessageHandler<T>(
  type: FailureDefinition<T>,
  options?: HandlerOptions,
): HandlerDecorator<IMessageHandler<MessageFailed<T>>>;
export function MessageHandler(type: Handled, options?: HandlerOptions): HandlerDecorator<object> {
  const declaration = messageDeclaration(type, options);
  return (...args) => void declareClass('MessageHandler', declaration, args);
}

/**
 * Makes a function a subscriber of an event.
 *
 * @example
 * ```ts
 * const billShipment = handler(OrderShipped.subscription('billing'), async ({ payload }) => {
 *   await charge(payload.orderId);
 * });
 * ```
 */
export function handler<T>(
  type: SubscriptionDefinition<T, unknown>,
  run: (message: Delivery<T>, context: HandlerContext) => unknown,
  options?: HandlerOptions,
): HandlerRegistration;
/**
 * Makes a function the handler of a message type. List the result in the option `handlers`.
 *
 * @example
 * ```ts
 * const chargeOrder = handler(OrderPlaced, async ({ payload }) => {
 *   await charge(payload.orderId);
 * });
 * ```
 */
export function handler<T>(
  type: MessageDefinition<T, unknown>,
  run: (message: Message<T>, context: HandlerContext) => unknown,
  options?: HandlerOptions,
): HandlerRegistration;
/**
 * Makes a function the handler of the failures of a message type or a job.
 *
 * @example
 * ```ts
 * const reportFailure = handler(OrderPlaced.failed, ({ message, error }) => {
 *   console.error(`Message ${message.id} has failed: ${error.message}`);
 * });
 * ```
 */
export function handler<T>(
  type: FailureDefinition<T>,
  run: (failure: MessageFailed<T>, context: HandlerContext) => unknown,
  options?: HandlerOptions,
): HandlerRegistration;
export function handler(type: Handled, run: HandlerRegistration['run'], options?: HandlerOptions): HandlerRegistration {
  return declareFunction(run, messageDeclaration(type, options));
}

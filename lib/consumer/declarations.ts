import { z } from 'zod';
import { hasKind, type Definition, type FailureDefinition, type MessageDefinition } from '../core/definition';
import { ConfigurationError } from '../core/errors';
import type { HandlerContext, HandlerOptions, IMessageHandler } from '../core/handler-contract';
import type { Message, MessageFailed } from '../core/message';
import { optionsObject, parseOrThrow } from '../core/parse';
import { quote } from '../core/text';

/** What a class or a function says that it handles. */
export interface Declaration {
  readonly definition: Definition | FailureDefinition;
  readonly transactional: boolean;
  /** Recurring schedules of a job. Only the jobs layer looks inside. */
  readonly recurring: readonly object[];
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

// A registered symbol, so that handlers declared through a second copy of the package are still found.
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

/** Decorators run from the bottom up, so each goes in front, and the list reads as the source does. */
export function declare<T extends object>(target: T, declaration: Declaration): T {
  const own = Object.hasOwn(target, DECLARATIONS) ? declarationsOf(target) : [];
  const same = own.find(({ definition }) => definition === declaration.definition);
  const merged: Declaration = {
    definition: declaration.definition,
    transactional: declaration.transactional || (same?.transactional ?? false),
    recurring: [...declaration.recurring, ...(same?.recurring ?? [])],
  };
  const value = [merged, ...own.filter((other) => other !== same)];
  return Object.defineProperty(target, DECLARATIONS, { value, configurable: true });
}

export function declareFunction(run: unknown, declaration: Declaration): HandlerRegistration {
  if (typeof run !== 'function') {
    throw new ConfigurationError(
      `The handler of '${declaration.definition.name}' must be a function, not ${quote(run)}.`,
    );
  }
  return declare({ run: run as HandlerRegistration['run'] }, declaration);
}

function messageDeclaration(type: MessageDefinition | FailureDefinition, options: HandlerOptions = {}): Declaration {
  if (!hasKind(type, 'message', 'failure')) {
    const hint = hasKind(type, 'job')
      ? 'Run a job with @Job or job().'
      : 'If it is undefined, look for a circular import.';
    throw new ConfigurationError(`A message handler needs what defineMessage() returned, or its .failed. ${hint}`);
  }
  const { transactional } = parseOrThrow(handlerOptions, options, `Bad handler of '${type.name}'`);
  return { definition: type, transactional, recurring: [] };
}

/** Marks a class as a handler of a message type. */
export function MessageHandler<T>(
  type: MessageDefinition<T, unknown>,
  options?: HandlerOptions,
): HandlerDecorator<IMessageHandler<Message<T>>>;
/** Marks a class as a handler of the failures of a message type or a job. */
export function MessageHandler<T>(
  type: FailureDefinition<T>,
  options?: HandlerOptions,
): HandlerDecorator<IMessageHandler<MessageFailed<T>>>;
export function MessageHandler(
  type: MessageDefinition | FailureDefinition,
  options?: HandlerOptions,
): HandlerDecorator<object> {
  const declaration = messageDeclaration(type, options);
  return (target) => void declare(target, declaration);
}

/** Makes a function the handler of a message type. */
export function handler<T>(
  type: MessageDefinition<T, unknown>,
  run: (message: Message<T>, context: HandlerContext) => unknown,
  options?: HandlerOptions,
): HandlerRegistration;
/** Makes a function the handler of the failures of a message type or a job. */
export function handler<T>(
  type: FailureDefinition<T>,
  run: (failure: MessageFailed<T>, context: HandlerContext) => unknown,
  options?: HandlerOptions,
): HandlerRegistration;
export function handler(
  type: MessageDefinition | FailureDefinition,
  run: HandlerRegistration['run'],
  options?: HandlerOptions,
): HandlerRegistration {
  return declareFunction(run, messageDeclaration(type, options));
}

import { AsyncLocalStorage } from 'node:async_hooks';
import { ValidationError } from '../contracts/errors';
import type { Identifier } from '../contracts/identifier';
import type { Message } from '../contracts/message';
import type { Inheritable } from '../contracts/options';
import { identifier } from './fields';
import { parseOrThrow } from './parse';

/** What passes from a run, or from `withTenant`, to everything enqueued inside it. */
export interface Scope {
  readonly tenantId?: string;
  readonly correlationId?: string;
  /** Those fields of the run's message that the option `inherit` names. */
  readonly inherited?: Partial<Pick<Message, Inheritable>>;
}

/** The scope in which a message's handlers run. */
export function scopeOf(message: Message, inherit: readonly Inheritable[]): Scope {
  // Most messages have nothing to pass on, and a scope that stays empty costs nothing to enter.
  if (inherit.every((field) => message[field] === undefined)) return message;
  const { tenantId, correlationId } = message;
  return { tenantId, correlationId, inherited: Object.fromEntries(inherit.map((field) => [field, message[field]])) };
}

const storage = new AsyncLocalStorage<Scope>();

/**
 * The tenant of the message or job being run, or of the nearest enclosing {@link withTenant}.
 *
 * @example
 * ```ts
 * handler(OrderPlaced, ({ payload }) => console.log(currentTenant(), payload.orderId));
 * ```
 */
export function currentTenant(): string | undefined {
  return storage.getStore()?.tenantId;
}

/**
 * Runs `fn` as a tenant. Inside it, `currentTenant()` returns the tenant, and enqueued messages belong to it.
 *
 * @example
 * ```ts
 * await withTenant('acme', () => queue.enqueue(OrderPlaced, { orderId }));
 * ```
 */
export function withTenant<T>(tenantId: Identifier, fn: () => T): T {
  const id = parseOrThrow(identifier, tenantId, 'The tenant of withTenant', ValidationError);
  return storage.run({ ...storage.getStore(), tenantId: id }, fn);
}

export function currentScope(): Scope | undefined {
  return storage.getStore();
}

/**
 * The tenant for which a queue or a scheduler acts. For one that came from a handler's context, `inherited` is the
 * scope of that run, which applies if the caller is in no scope.
 */
export function tenantOf(inherited: Scope | undefined): string | undefined {
  return (currentScope() ?? inherited)?.tenantId;
}

/**
 * Runs `fn` in this scope, with nothing from the caller's. An empty scope is not entered unless it has to hide another,
 * because before Node 24 the first use of an AsyncLocalStorage slows every promise in the process.
 */
export function inScope<T>({ tenantId, correlationId, inherited }: Scope, fn: () => T): T {
  const isEmpty = tenantId === undefined && correlationId === undefined && inherited === undefined;
  return isEmpty && !storage.getStore() ? fn() : storage.run({ tenantId, correlationId, inherited }, fn);
}

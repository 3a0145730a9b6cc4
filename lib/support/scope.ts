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

export function scopeOf(message: Message, inherit: readonly Inheritable[]): Scope {
  // Most messages have nothing to pass on, and a scope that stays empty costs nothing to enter.
  if (inherit.every((field) => message[field] === undefined)) return message;
  const { tenantId, correlationId } = message;
  return { tenantId, correlationId, inherited: Object.fromEntries(inherit.map((field) => [field, message[field]])) };
}

const storage = new AsyncLocalStorage<Scope>();

/** The tenant of the message or job being run, or of the nearest {@link withTenant}. */
export function currentTenant(): string | undefined {
  return storage.getStore()?.tenantId;
}

/** Runs `fn` as a tenant: `currentTenant()` returns it, and what is enqueued inside takes it. */
export function withTenant<T>(tenantId: Identifier, fn: () => T): T {
  const id = parseOrThrow(identifier, tenantId, 'The tenant of withTenant', ValidationError);
  return storage.run({ ...storage.getStore(), tenantId: id }, fn);
}

export function currentScope(): Scope | undefined {
  return storage.getStore();
}

/** The tenant for which a queue or a scheduler acts. `inherited` is the scope of the run whose context gave it. */
export function tenantOf(inherited: Scope | undefined): string | undefined {
  return (currentScope() ?? inherited)?.tenantId;
}

/** Runs `fn` in exactly this scope. An empty one is not entered, as the first use slows every promise before Node 24. */
export function inScope<T>({ tenantId, correlationId, inherited }: Scope, fn: () => T): T {
  const isEmpty = tenantId === undefined && correlationId === undefined && inherited === undefined;
  return isEmpty && !storage.getStore() ? fn() : storage.run({ tenantId, correlationId, inherited }, fn);
}

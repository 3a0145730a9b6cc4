import { ConfigurationError } from '../contracts/errors';
import type { HandlerSource } from '../contracts/options';
import { hasKind } from '../enqueue/define-message';
import { declarationsOf } from './declarations';

/** The handlers among the sources, in order and each once. Globs are skipped, since their files load later. */
export function findHandlers(sources: readonly HandlerSource[]): object[] {
  const found = sources.flatMap((source, index) => {
    if (typeof source === 'string') return [];
    const handlers = handlersIn(source);
    if (handlers.length > 0) return handlers;
    throw new ConfigurationError(`handlers[${index}] ${whyNot(source)}`);
  });
  return [...new Set(found)];
}

function isHandler(value: unknown): value is object {
  return declarationsOf(value).length > 0 || declarationsOf((value as object | undefined)?.constructor).length > 0;
}

/** The source itself if it is a handler, or else the handlers that it holds as a module namespace or an array. */
export function handlersIn(source: unknown): object[] {
  if (isHandler(source)) return [source];
  return typeof source === 'object' && source !== null ? Object.values(source).flat().filter(isHandler) : [];
}

function whyNot(source: unknown): string {
  if (source === undefined) return 'is undefined. Look for a circular import.';
  if (hasKind(source, 'event')) return `is an event. Subscribe to it: handler(event.subscription('name'), fn).`;
  if (hasKind(source, 'message', 'job', 'failure'))
    return 'is a definition. Wrap it: handler(type, fn) or job(type, fn).';
  return typeof source === 'function'
    ? `(${source.name}) has no @MessageHandler, @Job or @RecurringJob. Decorate it, or use handler() or job().`
    : 'is neither a handler nor a module that exports one.';
}

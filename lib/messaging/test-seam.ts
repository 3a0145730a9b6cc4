// All that the testing kit takes from inside the library, so that it runs the real code rather than a copy.
// No subpath of the package exports this file, and only lib/testing imports it.
import type { DataSource } from 'typeorm';
import { Attempt } from '../consumer/attempt';
import { Budgets } from '../consumer/budget';
import { findHandlers } from '../consumer/discovery';
import { rawMessage, readPayload } from '../consumer/read-message';
import { Registry } from '../consumer/registry';
import { runHandlers, type HandlerServices, type Run } from '../consumer/run-handlers';
import type { Definition, FailureDefinition } from '../core/definition';
import { ConfigurationError } from '../core/errors';
import type { MessagingOptions } from '../core/options';
import { Reporter } from '../core/reporter';
import { inScope } from '../core/scope';
import { resolveSettings, type Settings } from '../core/settings';
import { ScopedScheduler } from '../jobs/scheduler';
import { Announcer } from '../outbox/announcer';
import { ScopedQueue } from '../outbox/queue';
import { Writer } from '../outbox/writer';
import type { Store } from '../storage/store';

export { rawMessage };
export { hasKind } from '../core/definition';
export { duration } from '../core/duration';
export { describeError } from '../core/error-info';
export { instant } from '../core/fields';
export { integer, optionsObject, parseOrThrow } from '../core/parse';
export { envelopeOptions, Envelopes } from '../outbox/envelope';
export { readExtras } from '../outbox/extras';
export type { Outbox } from '../outbox/writer';
export type { NewMessage } from '../storage/records';
export type { NewSchedule, ScheduleQuery, ScheduleStore, StoredSchedule } from '../storage/schedule-store';
export { outboxes } from './messaging';

/** The part of a store that queues and schedulers write to. */
export type CallerStore = Pick<Store, 'enqueue' | 'cancel' | 'schedules'>;

/** Real queues and schedulers with no database behind them. */
export interface DetachedHost extends Pick<HandlerServices, 'queue' | 'jobs'> {
  readonly settings: Settings;
}

export function detachedHost(callerStore: CallerStore, options: Partial<MessagingOptions>): DetachedHost {
  // Writes that autocommit and announce nothing use no more than this of a DataSource or a store.
  const dataSource = { createQueryRunner: undefined, subscribers: [] } as unknown as DataSource;
  const store = callerStore as Store;
  const settings = resolveSettings({ ...options, dataSource, notifications: false });
  const announcer = new Announcer(store, settings, new Reporter(settings.logger));
  const writer = new Writer({ settings, store, announcer }, 'autocommit');
  return {
    settings,
    queue: (_scope, inherited) => new ScopedQueue(writer, inherited),
    jobs: (_scope, inherited) => new ScopedScheduler(writer, inherited),
  };
}

/** One attempt to make outside a worker. The payload of its message is as it would be stored. */
export interface DetachedRun
  extends Pick<Run, 'message' | 'number' | 'scheduledAt'>, Pick<MessagingOptions, 'resolve' | 'middleware'> {
  readonly handler: object;
  readonly definition: Definition | FailureDefinition;
  readonly manager: HandlerServices['manager'];
  readonly maxAttempts: number | undefined;
  readonly signal: AbortSignal | undefined;
}

/** Resolves with the delay if the handler snoozed, and rejects with what it threw. */
export async function runDetached(host: DetachedHost, given: DetachedRun): Promise<number | undefined> {
  const { handler, definition, resolve, middleware, manager, signal, ...rest } = given;
  const { routes } = new Registry(findHandlers([handler]), resolve);
  const route = routes.get(definition.name);
  if (!route) {
    throw new ConfigurationError(
      `The handler is declared for '${[...routes.keys()].join("', '")}', not '${definition.name}'.`,
    );
  }
  const message = { ...rest.message, payload: await readPayload(route, rest.message.payload) };
  const maxAttempts = rest.maxAttempts ?? new Budgets(host.settings).policy(route, null).maxAttempts;
  const attempt = new Attempt();
  const run: Run = { ...rest, route, message, maxAttempts, attempt, transaction: undefined };
  const abort = (): void => attempt.abort(signal?.reason as Error);
  if (signal?.aborted) abort();
  signal?.addEventListener('abort', abort);
  try {
    await inScope(message, () => runHandlers({ ...host, manager, settings: { middleware } }, run));
  } catch (error) {
    if (!attempt.snoozed) throw error;
  } finally {
    signal?.removeEventListener('abort', abort);
  }
  return attempt.snoozed?.delay;
}

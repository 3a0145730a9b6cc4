// All that the testing kit takes from inside the library, so that it runs the real code rather than a copy.
// No subpath of the package exports this file, and only lib/testing imports it.
import type { DataSource } from 'typeorm';
import type { JobDefinition, SignalDefinition } from '../contracts/definition';
import { ConfigurationError } from '../contracts/errors';
import type { ErrorHook } from '../contracts/handler';
import type { Message } from '../contracts/message';
import type { MessagingOptions } from '../contracts/options';
import { Announcer } from '../enqueue/announcer';
import { requireKind } from '../enqueue/envelope';
import { Writer, type Outbox } from '../enqueue/writer';
import { PublishingQueue } from '../events/queue';
import { subscriptionsIn, toStored } from '../events/subscriber';
import { storeSubscription } from '../events/subscriptions';
import { Attempt, type AttemptPlan, type HandlerServices } from '../handlers/attempt';
import { findHandlers } from '../handlers/discovery';
import { rawMessage } from '../handlers/read-message';
import { Registry, type Route } from '../handlers/registry';
import { RetryPolicies } from '../handlers/retry-policies';
import { resultBounds } from '../jobs/results';
import type { ScheduleStore } from '../jobs/schedule-store';
import { ScopedScheduler } from '../jobs/scheduler';
import type { Completion } from '../lifecycle/verdict';
import type { Store } from '../storage/store';
import { parseJson } from '../support/json';
import { encodePayload, parsePayload } from '../support/payload';
import { Reporter } from '../support/reporter';
import type { Scope } from '../support/scope';
import { resolveSettings, type Settings } from '../support/settings';
import { checkSignal, type Addressee } from '../workflows/signals';
import { expandGlobs } from './handler-globs';

export { Admin } from '../admin/admin';
export { hasKind } from '../enqueue/define-message';
export { envelopeOptions, Envelopes } from '../enqueue/envelope';
export { readExtras } from '../enqueue/extras';
export type { Outbox } from '../enqueue/writer';
export { requireSameTenant } from '../jobs/schedule-rules';
export type { Matching } from '../storage/cancel-all';
export type { NewMessage, Published } from '../storage/records';
export type { NewSchedule, ScheduleQuery, ScheduleStore, StoredSchedule } from '../jobs/schedule-store';
export { readClock } from '../storage/clock';
export { reachesTenant } from '../storage/tenant-reach';
export { describeError } from '../support/describe-error';
export { duration } from '../support/duration';
export { instant } from '../support/fields';
export type { Snoozed } from '../support/handler-errors';
export { integer, optionsObject, parseOrThrow } from '../support/parse';
export { kindInWords } from '../support/text';
export { requireOneTenant } from '../workflows/signals';
export { outboxes } from './messaging';
export { parseJson, rawMessage, requireKind, type Addressee, type Completion, type Route };

/** The part of a store that queues and schedulers write to. */
export interface CallerStore extends Pick<Store, 'enqueue' | 'publish' | 'cancel' | 'cancelAll'> {
  readonly schedules: ScheduleStore;
  /** Receives a signal that has been checked, and returns how many workflows it reaches. */
  signal(addressee: Addressee, name: string, payload: string | null): number;
}

/** Real queues and schedulers with no database behind them. */
export interface DetachedHost extends Pick<HandlerServices, 'queue' | 'jobs'> {
  readonly settings: Settings;
}

export function detachedHost(callerStore: CallerStore, options: Partial<MessagingOptions>): DetachedHost {
  // The casts are safe, because a write that autocommits and announces nothing uses no other part of a DataSource or a
  // store.
  const dataSource = { createQueryRunner: undefined } as unknown as DataSource;
  const store = callerStore as unknown as Store;
  const settings = resolveSettings({ ...options, dataSource, notifications: false });
  const announcer = new Announcer(store, settings, new Reporter(settings.logger));
  const writer = new Writer({ settings, store, announcer }, 'autocommit');
  const signalIn =
    (inherited: Scope) =>
    async (target: unknown, type: SignalDefinition, payload?: unknown): Promise<number> => {
      requireKind(type, 'signal', 'signal');
      const { addressee, encoded } = checkSignal(settings, target, type, payload, inherited);
      return callerStore.signal(addressee, type.name, await encoded);
    };
  return {
    settings,
    queue: (_scope, inherited) => new PublishingQueue(writer, inherited),
    jobs: (_scope, inherited) =>
      Object.assign(new ScopedScheduler(writer, inherited, callerStore.schedules), { signal: signalIn(inherited) }),
  };
}

/** Stores the subscriptions that a host's `start()` would, and runs nothing. Resolves with their types. */
export async function subscribe({ settings, store }: Outbox): Promise<string[]> {
  if (Object.keys(settings.consumers).length === 0) return [];
  const registry = new Registry(findHandlers(await expandGlobs(settings.handlers)), settings.resolve);
  const subscriptions = subscriptionsIn(registry).map(toStored);
  for (const row of subscriptions) await storeSubscription(store.connections, row);
  return subscriptions.map(({ type }) => type);
}

/**
 * Calls `listener` for each failed attempt of a workflow's step. `events$` does not report those, since the workflow's
 * own message goes on.
 */
export function hearOfFailedSteps({ settings }: Outbox, listener: ErrorHook): void {
  const own = settings.onError;
  const onError: ErrorHook = (error, failed) => {
    if (failed.step !== undefined) listener(error, failed);
    return own?.(error, failed);
  };
  Object.assign(settings, { onError });
}

/** One attempt to make outside a worker. The payloads of its messages are as they would be stored. */
export interface DetachedRun
  extends Pick<AttemptPlan, 'number' | 'scheduledAt' | 'progress'>, Pick<MessagingOptions, 'middleware'> {
  /** Several only for a batch handler. */
  readonly messages: readonly Message[];
  readonly route: Route;
  readonly manager: HandlerServices['manager'];
  readonly maxAttempts: number | undefined;
  readonly signal: AbortSignal | undefined;
}

/** The route that a worker would have for the type `name`, if this were its only handler. */
export function routeOf(handler: object, name: string, resolve: MessagingOptions['resolve']): Route {
  const { routes } = new Registry(findHandlers([handler]), resolve);
  const route = routes.get(name);
  if (route) return route;
  throw new ConfigurationError(`The handler is declared for '${[...routes.keys()].join("', '")}', not '${name}'.`);
}

/**
 * Runs one attempt outside a worker. Resolves with how the call ended as a whole, and with how it ended for each
 * message.
 */
export async function runDetached(
  host: DetachedHost,
  given: DetachedRun,
): Promise<{ ofAll: Completion; ofEach: Completion[] }> {
  const { route, messages, middleware, manager, signal, maxAttempts, ...rest } = given;
  const copies = messages.map((message) => ({ ...message }));
  const attempt = new Attempt(
    { ...host, manager, settings: { middleware, inherit: host.settings.inherit } },
    {
      ...rest,
      route,
      input: route.batch ? copies : copies[0]!,
      maxAttempts: maxAttempts ?? new RetryPolicies(host.settings).policy(route, null).maxAttempts,
      timeout: undefined,
      transaction: undefined,
    },
  );
  const abort = (): void => attempt.abort(signal?.reason as Error);
  if (signal?.aborted) abort();
  signal?.addEventListener('abort', abort);
  const ofAll = await attempt.run();
  signal?.removeEventListener('abort', abort);
  return { ofAll, ofEach: messages.map(({ id }) => attempt.completionOf(id, ofAll)) };
}

/** What `resultOf` would give if the job returned this value. */
export async function storedResult({ settings }: DetachedHost, job: JobDefinition, value: unknown): Promise<unknown> {
  if (!job.result) return undefined;
  const text = await encodePayload(job.result, value, resultBounds(job.name, settings.maxPayloadBytes));
  return parsePayload(job.result, parseJson(text));
}

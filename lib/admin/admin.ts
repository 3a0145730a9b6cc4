import type { Duration } from '../contracts/duration';
import type { EraseFilter, EraseOptions, EraseResult } from '../contracts/erase';
import { ValidationError } from '../contracts/errors';
import type { FinalState } from '../contracts/message';
import type { AdminSubscriptions } from '../contracts/subscriptions';
import type { AdminThrottles } from '../contracts/throttles';
import type { Outbox } from '../enqueue/writer';
import type { Connection } from '../storage/connection';
import { RemovalOrder } from '../storage/removal-order';
import { streamName } from '../support/fields';
import { whileOthersRun } from '../support/isolated-waits';
import { parseOrThrow } from '../support/parse';
import { planAction, runAction, type ActionParts } from './actions';
import { erase } from './erase';
import type { AdminExtension, HeldBack } from './extension';
import { readFailures } from './failures';
import { checkHealth, type Health, type HealthOptions, type Probe, type WorkerVitals } from './health';
import { readInstances } from './instances';
import type {
  ActionName,
  ActionOptions,
  ActionPlan,
  ActionResult,
  ActionTarget,
  ListOptions,
  MessageDetails,
  MessageFilter,
  MessagePage,
  MessageSummary,
} from './message-contract';
import { countMessages, getMessage, listDeliveries, listMessages, type DeliveryFinder } from './messages';
import type {
  AdminSchedules,
  Depth,
  FailureGroup,
  HistoryBucket,
  HistoryOptions,
  LiveInstance,
  Overview,
} from './report-contract';
import { readDepth, readHistory, readOverview } from './reports';
import { adminStoreOn } from './store/index';
import type { AdminReads } from './store/reads';
import { isFilter } from './targets';
import { waitForMessage } from './wait';

/** What `createAdmin` gives to an `Admin`. */
export interface AdminParts {
  readonly outbox: Outbox;
  /** The state of this host's worker, if it has one. */
  readonly vitals: () => WorkerVitals | undefined;
  readonly extensions: readonly AdminExtension[];
  /** This member and those below it are public members of `Admin` that a feature implements. */
  readonly schedules: AdminSchedules;
  readonly subscriptions: AdminSubscriptions;
  readonly throttles: AdminThrottles;
  readonly findDeliveries: DeliveryFinder;
  readonly signal: (id: string, name: string, payload: unknown) => Promise<number>;
}

/**
 * Queries and actions for operators. They need no consumer, no `start()` and no message's definition.
 *
 * @example
 * ```ts
 * const { admin } = messaging;
 * const failed = await admin.count({ state: 'Failed' });
 * ```
 */
export class Admin {
  /** Recurring schedules. */
  readonly schedules: AdminSchedules;
  /** The stored subscriptions to events. */
  readonly subscriptions: AdminSubscriptions;
  /** The use of throttles, and overrides of their limits. */
  readonly throttles: AdminThrottles;
  readonly #parts: AdminParts;
  readonly #actions: ActionParts;
  readonly #reads: AdminReads;
  #probe: { answer: Promise<Probe>; startedAt: number } | undefined;

  constructor(parts: AdminParts) {
    const { outbox, extensions } = parts;
    const { connections } = outbox.store;
    this.#parts = parts;
    this.#actions = {
      store: adminStoreOn(connections),
      announce: (notifications) => outbox.announcer.announce(notifications),
      removalOrder: new RemovalOrder(connections.in('autocommit')),
      extensions,
    };
    this.#reads = this.#actions.store.reads;
    this.schedules = parts.schedules;
    this.subscriptions = parts.subscriptions;
    this.throttles = parts.throttles;
  }

  /**
   * Reads one message with its payload and errors. Resolves with undefined if no message has this id.
   *
   * @example
   * ```ts
   * const id = await queue.enqueue(OrderPlaced, { orderId });
   * const message = await messaging.admin.get(id);
   * console.log(message?.state, message?.errors);
   * ```
   */
  async get(id: string): Promise<MessageDetails | undefined> {
    let message = await getMessage(this.#reads, id);
    if (!message) return undefined;
    for (const extension of this.#parts.extensions)
      message = { ...message, ...(await extension.details?.(this.#connection(), message)) };
    return message;
  }

  /**
   * Reads one page of messages, newest first unless `order` says otherwise.
   *
   * @example
   * ```ts
   * const first = await messaging.admin.list({ state: 'Failed', limit: 20 });
   * if (first.nextCursor) await messaging.admin.list({ state: 'Failed', limit: 20, cursor: first.nextCursor });
   * ```
   */
  async list(options: ListOptions = {}): Promise<MessagePage> {
    const page = await listMessages(this.#reads, options);
    let messages = [...page.messages];
    for (const extension of this.#parts.extensions)
      messages = (await extension.summaries?.(this.#connection(), messages)) ?? messages;
    return { ...page, messages };
  }

  /**
   * Counts the messages that match.
   *
   * @example
   * ```ts
   * const waiting = await messaging.admin.count({ type: 'order.placed', state: 'New' });
   * ```
   */
  count(filter: MessageFilter = {}): Promise<number> {
    return countMessages(this.#reads, filter);
  }

  /** The messages that subscriptions got for an event, oldest first. Undefined if no event has this id. */
  deliveries(eventId: string): Promise<MessageSummary[] | undefined> {
    return listDeliveries(this.#reads, this.#parts.findDeliveries, eventId);
  }

  /**
   * Resolves with the state that a message ends in. Rejects with `WaitTimeoutError` after `timeout`, 30 s by default.
   *
   * @example
   * ```ts
   * const id = await messaging.queue('autocommit').enqueue(OrderPlaced, { orderId });
   * const state = await messaging.admin.waitFor(id, { timeout: '10s' });
   * ```
   */
  waitFor(id: string, options: { timeout?: Duration; signal?: AbortSignal } = {}): Promise<FinalState> {
    return whileOthersRun(() => waitForMessage(this.#reads, id, options));
  }

  /**
   * Counts by stream, type and state. `window` is what counts as recent: 5 min by default.
   *
   * @example
   * ```ts
   * const { streams } = await messaging.admin.overview();
   * for (const { stream, due, lag } of streams) console.log(`${stream}: ${due} due, lag ${lag} ms`);
   * ```
   */
  overview(options: { window?: Duration } = {}): Promise<Overview> {
    return readOverview(this.#reads, () => this.#heldBack(), this.#parts.outbox.settings.streams, options);
  }

  /** Depth and lag of each stream and type that has unfinished messages. It reads no history, so it suits metrics. */
  depth(): Promise<Depth[]> {
    return readDepth(this.#reads, () => this.#heldBack());
  }

  /** What finished in each bucket of time, oldest first, empty buckets included. */
  history(options: HistoryOptions = {}): Promise<HistoryBucket[]> {
    return readHistory(this.#reads, options);
  }

  /**
   * Groups Failed messages by type and error, and resolves with the `limit` largest groups, 100 by default. With
   * `similar`, errors that differ only by ids and numbers share a group. With `withExamples`, each group lists one
   * failure of each of its tenants.
   *
   * @example
   * ```ts
   * const [largest] = await messaging.admin.failures({ similar: true });
   * if (largest) await messaging.admin.retry(largest.filter);
   * ```
   */
  failures(
    filter: Omit<MessageFilter, 'state'> & { limit?: number; similar?: boolean; withExamples?: boolean } = {},
  ): Promise<FailureGroup[]> {
    return readFailures(this.#reads, filter);
  }

  /** The live workers, and what each holds. */
  instances(): Promise<LiveInstance[]> {
    return readInstances(this.#reads);
  }

  /** Checks the database, the lag and this host's consumers. The call rejects only for bad options. */
  health(options: HealthOptions = {}): Promise<Health> {
    return checkHealth(() => this.#sharedProbe(), this.#parts.vitals, this.#parts.outbox.settings, options);
  }

  /**
   * Counts the messages that an action would apply to, and gives a target that means only those messages. Use it to ask
   * for confirmation, since it changes nothing.
   *
   * @example
   * ```ts
   * const { count, target } = await messaging.admin.plan('delete', { state: 'Failed' });
   * if (count < 100) await messaging.admin.delete(target);
   * ```
   */
  plan(action: ActionName, filter: MessageFilter & { all?: boolean }): Promise<ActionPlan> {
    return planAction(this.#actions, action, filter);
  }

  /**
   * Makes Failed or Cancelled messages New, with all their attempts again. A filter that names no state means Failed. A
   * workflow or a child whose retry could repeat or contradict committed work is skipped, and `reasons` says why.
   *
   * @example
   * ```ts
   * const { changed, skipped } = await messaging.admin.retry({ type: 'order.placed', errorName: 'TimeoutError' });
   * ```
   */
  retry(target: ActionTarget, options?: ActionOptions): Promise<ActionResult> {
    return this.#act('retry', target, options);
  }

  /**
   * Ends waiting messages and asks running ones to stop. It also ends a Failed message that blocks its ordering key,
   * and cancels an event that is given by its id.
   *
   * @example
   * ```ts
   * const { changed, requested } = await messaging.admin.cancel({ tenantId: 'acme' });
   * ```
   */
  async cancel(target: ActionTarget, options?: ActionOptions): Promise<ActionResult> {
    let result = await this.#act('cancel', target, options);
    if (isFilter(target) || options?.dryRun) return result;
    for (const { cancelSkipped } of this.#parts.extensions) {
      if (!cancelSkipped || result.skipped === 0) continue;
      const { cancelled, requested } = await cancelSkipped([target].flat());
      const skipped = result.skipped - cancelled - requested;
      result = { ...result, changed: result.changed + cancelled, requested: result.requested + requested, skipped };
    }
    return result;
  }

  /** Makes delayed messages due now. An ordered message still waits for its turn. */
  runNow(target: ActionTarget, options?: ActionOptions): Promise<ActionResult> {
    return this.#act('runNow', target, options);
  }

  /**
   * Removes messages for good, with their errors. A running message is skipped.
   *
   * @example
   * ```ts
   * await messaging.admin.delete({ state: 'Failed', finishedBefore: '2026-01-01T00:00:00Z' });
   * ```
   */
  delete(target: ActionTarget, options?: ActionOptions): Promise<ActionResult> {
    return this.#act('delete', target, options);
  }

  /**
   * Serves a request to delete personal data: cancels the matching messages, and removes them with every copy of their
   * data.
   *
   * @example
   * ```ts
   * const { erased, remaining } = await messaging.admin.erase({ userId: 42 });
   * ```
   */
  erase(filter: EraseFilter, options?: EraseOptions): Promise<EraseResult> {
    return erase(this.#parts.outbox.store.connections, this.#actions, filter, options);
  }

  /** Sends a workflow a signal by its name. The workflow checks the payload. Resolves with 0 if it has ended or is unknown. */
  signal(id: string, name: string, payload?: unknown): Promise<number> {
    return this.#parts.signal(id, name, payload);
  }

  /**
   * Stops every worker from claiming in a stream. Handlers that have started go on. Resolves with false if the stream
   * was already paused.
   *
   * @example
   * ```ts
   * await messaging.admin.pause('default');
   * // Once the outage is over:
   * await messaging.admin.resume('default');
   * ```
   */
  async pause(stream: string): Promise<boolean> {
    return this.#actions.store.writes.pause(parseOrThrow(streamName, stream, 'The stream to pause', ValidationError));
  }

  /** Lets workers claim in a stream again. Resolves with false if it was not paused. */
  async resume(stream: string): Promise<boolean> {
    const { store, announce } = this.#actions;
    const resumed = await store.writes.resume(
      parseOrThrow(streamName, stream, 'The stream to resume', ValidationError),
    );
    if (resumed) announce([stream]);
    return resumed;
  }

  /**
   * Health checks that overlap share one probe, or their queries would pile up behind an exhausted pool. A probe that
   * is older than `queryTimeout` may hang on a dead socket, so it is no longer shared.
   */
  #sharedProbe(): Promise<Probe> {
    const { queryTimeout } = this.#parts.outbox.settings;
    if (this.#probe && performance.now() - this.#probe.startedAt < queryTimeout) return this.#probe.answer;
    const ask = async (): Promise<Probe> => ({
      depth: await this.depth(),
      isReadOnly: this.#parts.vitals() !== undefined && (await this.#reads.isReadOnly()),
    });
    const answer = ask().finally(() => {
      if (this.#probe?.answer === answer) this.#probe = undefined;
    });
    this.#probe = { answer, startedAt: performance.now() };
    return answer;
  }

  async #heldBack(): Promise<HeldBack[]> {
    const all: HeldBack[] = [];
    for (const extension of this.#parts.extensions)
      all.push(...((await extension.heldBack?.(this.#connection())) ?? []));
    return all;
  }

  #connection(): Connection {
    return this.#parts.outbox.store.connections.in('autocommit');
  }

  #act(action: ActionName, target: ActionTarget, options: ActionOptions = {}): Promise<ActionResult> {
    return runAction(this.#actions, action, target, options);
  }
}

import { ConfigurationError, ValidationError } from '../index';
import type {
  Definition,
  Duration,
  EventDefinition,
  FailureDefinition,
  Messaging,
  ListOptions,
  MessageFilter,
  MessageSummary,
  Metadata,
} from '../index';
import {
  duration,
  instant,
  optionsObject,
  outboxes,
  parseOrThrow,
  readClock,
  type Outbox,
} from '../messaging/test-seam';
import { AttemptLog, type DrainOptions, type DrainResult } from './attempt-log';
import { SubscriptionSetup } from './subscription-setup';
import { typeName } from './type-name';
import { UnhandledCheck } from './unhandled-check';

/** A message, a job or an event in the database. Its payload is as it was stored, before its schema. */
export interface EnqueuedMessage<T = unknown> extends MessageSummary {
  readonly payload: T;
  readonly metadata: Metadata;
}

const resetOptions = optionsObject({ now: instant.optional() });

/**
 * Drives one host in an integration test. It moves the clock of the whole database schema, so tests that run at the
 * same time each need a `schema` of their own.
 */
export class TestKit {
  readonly #messaging: Messaging;
  readonly #outbox: Outbox;
  readonly #attempts: AttemptLog;
  readonly #unhandled: UnhandledCheck;
  readonly #subscriptions: SubscriptionSetup;

  /** Use {@link createTestKit}. */
  constructor(messaging: Messaging) {
    const outbox = outboxes.get(messaging);
    if (!outbox) throw new ConfigurationError('createTestKit takes what createMessaging() returned.');
    if (process.env.NODE_ENV === 'production') {
      throw new ConfigurationError("NODE_ENV is 'production', and the testing kit moves clocks and deletes messages.");
    }
    this.#messaging = messaging;
    this.#outbox = outbox;
    this.#attempts = new AttemptLog(messaging.events$, outbox);
    this.#unhandled = new UnhandledCheck(messaging, outbox.settings.logger);
    this.#subscriptions = new SubscriptionSetup(messaging.admin.subscriptions, outbox);
  }

  /**
   * Lists the committed messages, jobs and events in any state, oldest first: all of them, or those of one definition.
   *
   * @example
   * ```ts
   * const [message] = await createTestKit(messaging).enqueued(OrderPlaced, { entityId: 7 });
   * expect(message.payload).toEqual({ orderId: 7 });
   * ```
   */
  async enqueued<Input = unknown>(
    type?: Definition<unknown, Input> | EventDefinition<unknown, Input> | FailureDefinition,
    filter: MessageFilter = {},
  ): Promise<EnqueuedMessage<Input>[]> {
    const options = { ...filter, ...(type !== undefined && { type: typeName(type) }), includePayload: true };
    return (await this.#list(options)) as EnqueuedMessage<Input>[];
  }

  /**
   * Runs every message that is due, and every message that those make due. Rejects if an attempt has failed since the
   * last `drain`, `advance` or `reset`, or if nothing ran because a handler or a consumer is missing.
   *
   * @example
   * ```ts
   * const kit = createTestKit(messaging);
   * await messaging.queue('autocommit').enqueue(OrderPlaced, { orderId: 7 });
   * const { succeeded } = await kit.drain();
   * ```
   */
  drain(options?: DrainOptions): Promise<DrainResult> {
    return this.#whileStarted(options, () => this.#messaging.drain(), { mustRun: true });
  }

  /**
   * Moves the clock forward, and runs each message that falls due on the way at its own time, in order. Rejects if an
   * attempt has failed.
   *
   * @example
   * ```ts
   * const kit = createTestKit(messaging);
   * await messaging.jobs('autocommit').schedule(SendInvoice, { orderId: 7 }, { delay: '24h' });
   * await kit.advance('25h');
   * ```
   */
  async advance(time: Duration, options?: DrainOptions): Promise<DrainResult> {
    const span = parseOrThrow(duration(), time, 'Cannot advance', ValidationError);
    return this.#whileStarted(options, async () => this.#drainUntil((await this.#now()) + span));
  }

  /** Moves the clock forward to an instant, and runs what falls due on the way, as {@link advance} does. */
  async advanceTo(time: Date | string, options?: DrainOptions): Promise<DrainResult> {
    const target = parseOrThrow(instant, time, 'Cannot advance', ValidationError);
    const now = await this.now();
    if (new Date(target) < now) {
      throw new ValidationError(
        `Cannot advance: ${target} is in the past, as it is ${now.toISOString()}. See reset({ now }).`,
      );
    }
    return this.#whileStarted(options, () => this.#drainUntil(Date.parse(target)));
  }

  /** Moves the clock forward in one jump, as if all workers had been down. What fell due runs at the next drain. */
  async skip(time: Duration): Promise<void> {
    const span = parseOrThrow(duration(), time, 'Cannot skip', ValidationError);
    await this.#whileStopped(async () => this.#moveClockTo((await this.#now()) + span));
  }

  /** The time by the schema's clock. `Date.now()` is not moved. */
  async now(): Promise<Date> {
    return new Date(await this.#now());
  }

  /**
   * Deletes all messages, events, idempotency keys, schedules and throttle state. Sets the clock to `now`, or else back
   * to the real time. Only the subscriptions of this host and of other live workers remain.
   *
   * @example
   * ```ts
   * const kit = createTestKit(messaging);
   * beforeEach(() => kit.reset({ now: '2030-01-01T12:00:00Z' }));
   * ```
   */
  async reset(options: { now?: Date | string } = {}): Promise<void> {
    const { now } = parseOrThrow(resetOptions, options, 'Cannot reset', ValidationError);
    const { schema } = this.#outbox.store;
    await this.#whileStopped(async () => {
      // Subscriptions are reset first, because clear() also deletes the rows that tell which workers are live.
      await this.#subscriptions.reset();
      await schema.clear();
      await schema.setClock(now === undefined ? undefined : Date.parse(now));
      this.#attempts.clear();
      this.#unhandled.clear();
    });
  }

  /** Moves the clock to `target`, with a drain at each due time, so that no schedule's occurrence counts as missed. */
  async #drainUntil(target: number): Promise<void> {
    for (;;) {
      const drainedUpTo = await this.#now();
      await this.#messaging.drain();
      // Both times are rounded to milliseconds. If they are equal, a message that is due within that millisecond may
      // not have been due at the drain, so the loop goes round once more.
      if (drainedUpTo > target) return;
      await this.#moveClockTo(Math.min(target, await this.#nextDue(drainedUpTo)));
    }
  }

  /**
   * The first time, from `after` on, at which there is something to run. A message that was due earlier and still waits
   * is ignored: it is held back, or is not for this host. While this host runs a message, the answer is `after`, so
   * that the clock does not jump past the message's lease. Schedules are read before messages, in case a schedule
   * writes its job between the two reads.
   */
  async #nextDue(after: number): Promise<number> {
    // A message that a throttle's rate or hold keeps back is already due, so only its consumer knows when it may start.
    const { instanceId, consumers = [] } = this.#messaging.status() ?? {};
    const schedules = await this.#messaging.admin.schedules.list();
    const messages = await this.#list({ state: ['New', 'InProgress'] });
    if (messages.some(({ state, owner }) => state === 'InProgress' && owner === instanceId)) return after;
    const dueTimes = [
      ...consumers.flatMap(({ resumesAt }) => resumesAt?.getTime() ?? []),
      ...schedules.flatMap(({ enabled, nextRunAt }) => (enabled ? nextRunAt.getTime() : [])),
      ...messages.map(({ availableAt }) => availableAt.getTime()),
    ];
    return dueTimes.filter((due) => due >= after).reduce((first, due) => Math.min(first, due), Infinity);
  }

  async #moveClockTo(time: number): Promise<void> {
    // The clock goes one millisecond further, because the database's instants are finer than milliseconds.
    if (time >= (await this.#now())) await this.#outbox.store.schema.setClock(time + 1);
  }

  #now(): Promise<number> {
    return readClock(this.#outbox.store.connections.in('autocommit'));
  }

  async #list(options: ListOptions): Promise<MessageSummary[]> {
    const messages: MessageSummary[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.#messaging.admin.list({ ...options, order: 'oldest', limit: 1000, cursor });
      messages.push(...page.messages);
      cursor = page.nextCursor;
    } while (cursor !== undefined);
    return messages;
  }

  async #whileStarted(
    options: DrainOptions | undefined,
    work: () => Promise<void>,
    { mustRun = false } = {},
  ): Promise<DrainResult> {
    const takeResult = this.#attempts.beginDrain(options);
    if (Object.keys(this.#outbox.settings.consumers).length === 0) {
      throw new ConfigurationError('This host has no consumers, so nothing would run. Add consumers: { default: {} }.');
    }
    const wasStarted = this.#messaging.status() !== undefined;
    await this.#subscriptions.prepare();
    await this.#messaging.start();
    try {
      await this.#unhandled.prepare();
      await work();
      await this.#unhandled.check(mustRun && !this.#attempts.hasRun, options?.allowUnhandled === true);
    } finally {
      if (!wasStarted) await this.#messaging.stop();
    }
    return takeResult();
  }

  async #whileStopped(work: () => Promise<void>): Promise<void> {
    const wasStarted = this.#messaging.status() !== undefined;
    await this.#messaging.stop();
    await work();
    if (wasStarted) await this.#messaging.start();
  }
}

/**
 * Makes a {@link TestKit} for a host, which need not be started. The kit records failed attempts from this call on.
 *
 * @example
 * ```ts
 * const messaging = createMessaging({ dataSource, consumers: { default: {} }, handlers: [ConfirmOrder] });
 * const kit = createTestKit(messaging);
 * await messaging.migrate();
 * await kit.reset();
 * ```
 */
export function createTestKit(messaging: Messaging): TestKit {
  return new TestKit(messaging);
}

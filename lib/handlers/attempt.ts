// An attempt runs user code that we cannot stop. A handler may outlive its timeout, ignore its signal, or catch the
// error with which it snoozed, and a middleware may forget to await it. The worker still needs one answer, and needs it
// in time.
//
// The invariant is that the listener hears exactly one completion, and that this is a success only if every handler of the
// route has returned. The completion is separate from the end of the handlers: an attempt that is over while its code
// still runs is overdue, and tells its listener a second time, with `onLateReturn`, when that code has ended.
//
// For example, a handler with a timeout of 5 s hangs in a request for 8 s. At 5 s its signal is aborted, and the
// listener gets the completion 'threw' with a TimeoutError. At 8 s the handler returns. Its value is dropped, and
// `onLateReturn` tells the worker that a retry can no longer overlap with it.
//
// From the outside in, a handler is called within: the trace, the tenant's scope, the middleware, and a feature's
// `around`. An attempt writes nothing to the database. Whoever starts it also ends its transaction and stores its
// completion.
import { AsyncResource } from 'node:async_hooks';
import type { Duration } from '../contracts/duration';
import { MessagingError, ValidationError } from '../contracts/errors';
import type { HandlerContext, Progress, SnoozeOptions } from '../contracts/handler';
import type { Message } from '../contracts/message';
import type { Completion } from '../lifecycle/verdict';
import { Snoozed } from '../support/handler-errors';
import { inScope, scopeOf, type Scope } from '../support/scope';
import type { Settings } from '../support/settings';
import { clearTimeout, now, setTimeout } from '../support/timers';
import { Batch } from './batch';
import { createContext, type Writers } from './context';
import { readInPlace } from './read-message';
import { ownDefinition, type Route } from './registry';

/** Why an attempt is told to stop. */
export type Interruption = 'timeout' | 'cancel' | 'lost' | 'shutdown';

const REASONS: Record<Exclude<Interruption, 'timeout'>, string> = {
  cancel: 'The message was cancelled.',
  lost: 'The claim on the message was lost.',
  shutdown: 'The worker is shutting down.',
};

/** What a host gives all of its attempts. */
export interface HandlerServices extends Writers {
  readonly settings: Pick<Settings, 'middleware' | 'onError' | 'inherit'>;
}

/** What one attempt is to do. */
export interface AttemptPlan {
  readonly route: Route;
  /** The message, or the messages of a batch, with the payloads as they were stored. */
  readonly input: Message | readonly Message[];
  /** For each message that could not be read in full, by its id, the error with which it is to fail. */
  readonly damage?: ReadonlyMap<string, Error>;
  /** Which attempt of the message this is, from 1. */
  readonly number: number;
  readonly maxAttempts: number;
  readonly scheduledAt: number;
  readonly timeout: number | undefined;
  /** The manager of the attempt's transaction, if the route has one. Whoever began the transaction also ends it. */
  readonly transaction: HandlerContext['manager'] | undefined;
  /** Surrounds the handlers, outside their tenant's scope. */
  readonly trace?: (attempt: Attempt, next: () => Promise<void>) => Promise<void>;
  /** A feature's wrapper between the middleware and a handler. It may give the handler another context. */
  readonly around?: Around;
  /** Stores a job's progress. */
  readonly progress?: (progress: Progress) => Promise<void>;
}

export type Around = (
  attempt: Attempt,
  context: HandlerContext,
  call: (context: object) => unknown,
) => Promise<unknown>;

/** Is told how an attempt goes. */
export interface AttemptListener {
  /** Called just before the handlers. */
  onStart?(): void;
  /** Called once: when the handlers end, or when an interruption ends the wait for them. */
  onCompletion(completion: Completion): void;
  /** Called if the handlers, or the last of their overdue parts, end after the completion. */
  onLateReturn?(): void;
}

/** Work that a feature has started for an attempt and no longer waits for, such as a step past its timeout. */
export interface OverduePart {
  /** Whether the message's next run would begin this work again. */
  willRunAgain: boolean;
  /** The feature calls this when the work has ended. */
  onReturn(): void;
}

/** One call of a route's handlers. A worker, the dispatcher and the testing kit all run handlers through this. */
export class Attempt {
  /** The only message, or the one that stands for a batch. */
  message: Message;
  /** Set by a feature if another attempt would be of no use, whatever is thrown. */
  isFinal = false;
  /** Set by a feature that has work of its own to stop. */
  onInterrupt: ((cause: Interruption) => void) | undefined;
  /** Whether the completion has been decided. The handlers may still be running. */
  isOver = false;
  /** Whether the handlers have returned or thrown. */
  hasReturned = false;
  /** Milliseconds from the start to the completion. */
  duration = 0;
  private readonly batch: Batch | undefined;
  private startedAt = 0;
  private timer: NodeJS.Timeout | undefined;
  /** What the last handler returned. */
  private value: unknown;
  private snoozed: Snoozed | undefined;
  private wasCancelled = false;
  private abortReason: Error | undefined;
  /** The signal's controller. Listeners run in the async context of the signal's first use, and so with its tenant. */
  private aborter: { readonly controller: AbortController; readonly context: AsyncResource } | undefined;
  /** The async context inside the middleware. It is kept only if the hook `onError` will have to run in it. */
  private middlewareContext: AsyncResource | undefined;
  private listener: AttemptListener | undefined;
  private overdueParts: Set<OverduePart> | undefined;

  constructor(
    private readonly services: HandlerServices,
    readonly plan: AttemptPlan,
  ) {
    this.batch = 'id' in plan.input ? undefined : new Batch(plan.route, plan.input);
    this.message = this.batch?.representative() ?? (plan.input as Message);
  }

  /**
   * The signal is made on first use. Making one takes 3 µs on Node 20, and a drain spends 40 µs on a message in all.
   */
  get signal(): AbortSignal {
    this.aborter ??= { controller: new AbortController(), context: new AsyncResource('typeorm-outbox.signal') };
    const { controller } = this.aborter;
    if (this.abortReason) controller.abort(this.abortReason);
    return controller.signal;
  }

  /** What passes to all that the handlers enqueue. The messages of a batch need share nothing but their tenant. */
  get scope(): Scope {
    return this.batch ? this.message : scopeOf(this.message, this.services.settings.inherit);
  }

  /** Whether some of the attempt's code still runs although nothing waits for it any more. */
  get isOverdue(): boolean {
    return (this.isOver && !this.hasReturned) || Boolean(this.overdueParts?.size);
  }

  /** Whether the message's next run would repeat code that is still running. */
  get wouldOverlap(): boolean {
    return !this.hasReturned || [...(this.overdueParts ?? [])].some(({ willRunAgain }) => willRunAgain);
  }

  /** The attempt is overdue until the part has returned. */
  addOverduePart(): OverduePart {
    const parts = (this.overdueParts ??= new Set());
    const part = {
      willRunAgain: true,
      onReturn: () => {
        parts.delete(part);
        this.noteLateReturn();
      },
    };
    parts.add(part);
    return part;
  }

  start(listener: AttemptListener): void {
    this.listener = listener;
    this.startedAt = now();
    const { timeout } = this.plan;
    if (timeout !== undefined) this.timer = setTimeout(() => this.interrupt('timeout'), Math.ceil(timeout));
    listener.onStart?.();
    void this.execute();
  }

  /** Starts the attempt, and resolves with how it ended. */
  run(): Promise<Completion> {
    return new Promise((onCompletion) => this.start({ onCompletion }));
  }

  /** Aborts the signal. After a cancel the completion waits for the handlers. Any other cause ends the attempt at once. */
  interrupt(cause: Interruption): void {
    if (this.isOver) return;
    const timedOut = cause === 'timeout';
    const error = new MessagingError(
      timedOut ? `The handler timed out after ${this.plan.timeout} ms.` : REASONS[cause],
    );
    error.name = timedOut ? 'TimeoutError' : 'AbortError';
    this.wasCancelled ||= cause === 'cancel';
    this.abort(error);
    this.onInterrupt?.(cause);
    if (cause !== 'cancel') this.end(timedOut ? { kind: 'threw', error } : { kind: 'released' });
  }

  /** Aborts the signal, and keeps further handlers from starting. */
  abort(reason: Error): void {
    this.abortReason ??= reason;
    const { aborter } = this;
    aborter?.context.runInAsyncScope(() => aborter.controller.abort(this.abortReason));
  }

  throwIfAborted(): void {
    if (this.abortReason) throw this.abortReason;
  }

  /** The snooze is remembered as well as thrown, so that it holds even if the handler catches the error. */
  snooze(duration: Duration, options?: SnoozeOptions): never {
    const { route } = this.plan;
    const snoozed = new Snoozed(duration, options);
    if (snoozed.hold && !ownDefinition(route)?.throttle) {
      throw new ValidationError(`Cannot snooze with hold: '${route.definition.name}' has no throttle.`);
    }
    throw (this.snoozed = snoozed);
  }

  /** Fails one message of a batch. */
  fail(message: Pick<Message, 'id'>, error: unknown): void {
    this.batch!.fail(message, error);
  }

  /** How the attempt ended for one of its messages, given how it ended as a whole. */
  completionOf(id: string, completion: Completion): Completion {
    return this.batch ? this.batch.completionOf(id, completion) : completion;
  }

  messageOf(id: string): Message | undefined {
    return this.batch ? this.batch.messages.get(id) : this.message;
  }

  /** Runs `fn` in the scope of a message's tenant and, if the attempt got that far, of the middleware. */
  inScope<T>(message: Message, fn: () => T): T {
    const { middlewareContext } = this;
    if (!middlewareContext) return inScope(message, fn);
    // A batch ran in the scope that its messages share, so each message's own scope is entered on top of that.
    return middlewareContext.runInAsyncScope(this.batch ? () => inScope(message, fn) : fn);
  }

  private async execute(): Promise<void> {
    let completion: Completion;
    try {
      const reading = this.read();
      if (reading) await reading;
      const hasMessages = !this.batch || this.batch.readable.length > 0;
      if (hasMessages) {
        const { trace } = this.plan;
        const run = (): Promise<void> => inScope(this.scope, () => this.runMiddleware());
        await (trace ? trace(this, run) : run());
      }
      completion = { kind: 'returned', value: this.value };
    } catch (error) {
      completion = this.isFinal ? { kind: 'threw', error, isFinal: true } : { kind: 'threw', error };
    }
    this.onReturn(completion);
  }

  /**
   * Parses the payloads. Gives a promise only if it has to wait, so that a handler starts in the same tick if it can.
   */
  private read(): Promise<void> | undefined {
    const { route, damage } = this.plan;
    return this.batch ? this.readBatch(this.batch) : readInPlace(route, this.message, damage?.get(this.message.id));
  }

  private async readBatch(batch: Batch): Promise<void> {
    await batch.read(this.plan.damage);
    this.message = batch.representative();
  }

  private onReturn(completion: Completion): void {
    this.hasReturned = true;
    const { snoozed } = this;
    if (this.isOver) this.noteLateReturn();
    else this.end(snoozed ? { kind: 'snoozed', error: snoozed, delay: snoozed.delay } : completion);
  }

  private noteLateReturn(): void {
    if (this.isOver && !this.isOverdue) this.listener?.onLateReturn?.();
  }

  private end(completion: Completion): void {
    if (this.isOver) return;
    this.isOver = true;
    this.batch?.abandon();
    this.duration = now() - this.startedAt;
    clearTimeout(this.timer);
    // A handler that returns after its signal was aborted may have stopped half-way, so that is no success.
    this.listener?.onCompletion(this.wasCancelled ? { kind: 'cancelled', hasRun: true } : completion);
  }

  /** Runs the handlers inside the application's middleware, if it has one. */
  private async runMiddleware(): Promise<void> {
    const context = createContext(this.services, this, this.plan.transaction);
    const { middleware } = this.services.settings;
    if (!middleware) return this.runHandlers(context);
    let handled: Promise<void> | undefined;
    await middleware(this.message, context, () => {
      handled = this.runHandlers(context);
      handled.catch(() => undefined);
      return handled;
    });
    if (!handled) throw new MessagingError('The middleware returned without calling next().');
    // A middleware may forget to await next(), or swallow its error. Neither must make the message succeed.
    await handled;
  }

  /** Calls the route's handlers in order, until one throws or snoozes. */
  private async runHandlers(shared: HandlerContext): Promise<void> {
    const { route, transaction, around } = this.plan;
    const { batch, message, services } = this;
    if (services.settings.onError) this.middlewareContext = new AsyncResource('typeorm-outbox.attempt');
    const argument = this.argument();
    for (const handler of route.handlers) {
      this.throwIfAborted();
      // A handler that is not transactional stays out of the transaction, even if another handler of its route has one.
      const context = transaction && !handler.transactional ? createContext(services, this, undefined) : shared;
      const call = (given: object): unknown => handler.call(argument, given as HandlerContext, message);
      try {
        this.value = await (around ? around(this, context, call) : call(context));
      } finally {
        batch?.close();
      }
      if (this.snoozed) throw this.snoozed;
    }
  }

  /** A handler's first argument. A job and a handler of failures get only the payload. */
  private argument(): unknown {
    if (this.batch) return [...this.batch.readable];
    return this.plan.route.definition.kind === 'message' ? this.message : this.message.payload;
  }
}

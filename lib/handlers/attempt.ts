import { AsyncResource } from 'node:async_hooks';
import type { Duration } from '../contracts/duration';
import { MessagingError, ValidationError } from '../contracts/errors';
import type { HandlerContext, Middleware, Progress, SnoozeOptions } from '../contracts/handler';
import type { Message } from '../contracts/message';
import type { Outcome } from '../lifecycle/verdict';
import { Snoozed } from '../support/handler-errors';
import { inScope, scopeOf, type Scope } from '../support/scope';
import type { Settings } from '../support/settings';
import { now } from '../support/timers';
import { Batch } from './batch';
import { createContext, type Writers } from './context';
import { readInPlace } from './read-message';
import { ownDefinition, type Route, type Handler } from './registry';
import { forgetDeadline, watchDeadline, type Timed } from './timeouts';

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
export interface Plan {
  readonly route: Route;
  /** With their payloads as they were stored. Handlers get an array if this is one. */
  readonly input: Message | readonly Message[];
  /** By id, why messages could not be read in full. They fail with that. */
  readonly damage?: ReadonlyMap<string, Error>;
  readonly number: number;
  readonly maxAttempts: number;
  readonly scheduledAt: number;
  readonly timeout: number | undefined;
  /** The manager of the attempt's transaction, if the route has one. Whoever began that also ends it. */
  readonly transaction: HandlerContext['manager'] | undefined;
  /** Surrounds the handlers, outside their tenant's scope. */
  readonly trace?: (attempt: Attempt, next: () => Promise<void>) => Promise<void>;
  /** A feature's place between the middleware and a handler. It may give the handler another context. */
  readonly around?: Around;
  /** Stores a job's progress. */
  readonly progress?: (progress: Progress) => Promise<void>;
}

export type Around = (
  attempt: Attempt,
  context: HandlerContext,
  call: (context: object) => unknown,
) => Promise<unknown>;

/** Hears of an attempt's end. */
export interface AttemptListener {
  /** Called just before the handlers. */
  onStart?(): void;
  /** Called once: when the handlers end, or when an interruption ends the wait for them. */
  onOutcome(outcome: Outcome): void;
  /** Called if the handlers, or the last of their overdue parts, end after the outcome. */
  onLateReturn?(): void;
}

/** Work that a feature has started for an attempt and no longer waits for, such as a step past its timeout. */
export interface OverduePart {
  /** Whether the message's next run would begin this work again. */
  willRunAgain: boolean;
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
  isOver = false;
  hasReturned = false;
  duration = 0;
  deadline = Infinity;
  watch: Timed['watch'];
  private readonly batch: Batch | undefined;
  private startedAt = 0;
  private value: unknown;
  private snoozed: Snoozed | undefined;
  private wasCancelled = false;
  private abortReason: Error | undefined;
  /** With the asynchronous context of the signal's first use, which is where its listeners belong. */
  private aborter: { readonly controller: AbortController; readonly context: AsyncResource } | undefined;
  /** The asynchronous context inside the middleware, kept only if `onError` will need it. */
  private innermost: AsyncResource | undefined;
  private listener: AttemptListener | undefined;
  private overdueParts: Set<OverduePart> | undefined;

  constructor(
    private readonly services: HandlerServices,
    readonly plan: Plan,
  ) {
    this.batch = 'id' in plan.input ? undefined : new Batch(plan.route, plan.input);
    this.message = this.batch?.lead() ?? (plan.input as Message);
  }

  /** Made on first use, since it costs more than an empty handler does. */
  get signal(): AbortSignal {
    this.aborter ??= { controller: new AbortController(), context: new AsyncResource('typeorm-outbox.signal') };
    const { controller } = this.aborter;
    if (this.abortReason) controller.abort(this.abortReason);
    return controller.signal;
  }

  /** What passes to all that it enqueues. The messages of a batch need share nothing but their tenant. */
  get scope(): Scope {
    return this.batch ? this.message : scopeOf(this.message, this.services.settings.inherit);
  }

  /** Whether some of its code runs on although nothing waits for that any more. */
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
    if (this.plan.timeout !== undefined) {
      this.deadline = this.startedAt + this.plan.timeout;
      watchDeadline(this);
    }
    listener.onStart?.();
    void this.invoke();
  }

  /** Starts the attempt, and resolves with how it ended. */
  run(): Promise<Outcome> {
    return new Promise((onOutcome) => this.start({ onOutcome }));
  }

  /** A cancel lets the handlers wind down. Any other cause ends the attempt at once. */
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

  /** Remembered as well as thrown, so that it holds even if the handler catches it. */
  snooze(duration: Duration, options?: SnoozeOptions): never {
    const { route } = this.plan;
    const snoozed = new Snoozed(duration, options);
    if (snoozed.hold && !ownDefinition(route)?.throttle) {
      throw new ValidationError(`Cannot snooze with hold: '${route.definition.name}' has no throttle.`);
    }
    throw (this.snoozed = snoozed);
  }

  fail(message: Pick<Message, 'id'>, error: unknown): void {
    this.batch!.fail(message, error);
  }

  /** How the attempt ended for one of its messages, given how it ended as a whole. */
  outcomeOf(id: string, outcome: Outcome): Outcome {
    return this.batch ? this.batch.outcomeOf(id, outcome) : outcome;
  }

  messageOf(id: string): Message | undefined {
    return this.batch ? this.batch.messages.get(id) : this.message;
  }

  /** Runs `fn` in the scope of a message's tenant and, if the attempt got that far, of the middleware. */
  inScope<T>(message: Message, fn: () => T): T {
    if (!this.innermost) return inScope(message, fn);
    return this.innermost.runInAsyncScope(this.batch ? () => inScope(message, fn) : fn);
  }

  private async invoke(): Promise<void> {
    let outcome: Outcome;
    try {
      const reading = this.read();
      if (reading) await reading;
      if (this.batch?.readable.length !== 0) await this.callTraced();
      outcome = { kind: 'returned', value: this.value };
    } catch (error) {
      outcome = this.isFinal ? { kind: 'threw', error, isFinal: true } : { kind: 'threw', error };
    }
    this.onReturn(outcome);
  }

  /** Gives a promise only if it has to wait. */
  private read(): Promise<void> | undefined {
    const { route, damage } = this.plan;
    return this.batch ? this.readBatch(this.batch) : readInPlace(route, this.message, damage?.get(this.message.id));
  }

  private async readBatch(batch: Batch): Promise<void> {
    await batch.read(this.plan.damage);
    this.message = batch.lead();
  }

  private onReturn(outcome: Outcome): void {
    this.hasReturned = true;
    const { snoozed } = this;
    if (this.isOver) this.noteLateReturn();
    else this.end(snoozed ? { kind: 'snoozed', error: snoozed, delay: snoozed.delay } : outcome);
  }

  private noteLateReturn(): void {
    if (this.isOver && !this.isOverdue) this.listener?.onLateReturn?.();
  }

  private end(outcome: Outcome): void {
    if (this.isOver) return;
    this.isOver = true;
    this.batch?.abandon();
    this.duration = now() - this.startedAt;
    forgetDeadline(this);
    // A handler that returns after its signal was aborted may have stopped half-way, so that is no success.
    this.listener?.onOutcome(this.wasCancelled ? { kind: 'cancelled', hasRun: true } : outcome);
  }

  private callTraced(): Promise<void> {
    const { trace } = this.plan;
    return trace ? trace(this, this.callScoped.bind(this)) : this.callScoped();
  }

  private callScoped(): Promise<void> {
    return inScope(this.scope, () => this.callHandlers());
  }

  private callHandlers(): Promise<void> {
    const context = this.contextIn(this.plan.transaction);
    const { middleware } = this.services.settings;
    return middleware ? this.callThrough(middleware, context) : this.callSteps(context);
  }

  private async callThrough(middleware: Middleware, context: HandlerContext): Promise<void> {
    let steps: Promise<void> | undefined;
    await middleware(this.message, context, () => {
      steps = this.callSteps(context);
      steps.catch(() => undefined);
      return steps;
    });
    if (!steps) throw new MessagingError('The middleware returned without calling next().');
    // Awaited here too: a middleware that forgets to, or that swallows the error, must not acknowledge the message.
    await steps;
  }

  private async callSteps(context: HandlerContext): Promise<void> {
    const { route } = this.plan;
    const { batch, message } = this;
    if (this.services.settings.onError) this.innermost = new AsyncResource('typeorm-outbox.attempt');
    const argument = batch ? [...batch.readable] : route.definition.kind === 'message' ? message : message.payload;
    for (let i = 0; i < route.handlers.length; i++) {
      this.throwIfAborted();
      try {
        this.value = await this.callStep(route.handlers[i]!, argument, context);
      } finally {
        batch?.close();
      }
      if (this.snoozed) throw this.snoozed;
    }
  }

  private callStep(step: Handler, argument: unknown, shared: HandlerContext): unknown {
    const { transaction, around } = this.plan;
    const context = transaction && !step.transactional ? this.contextIn(undefined) : shared;
    return around ? this.callAround(around, step, argument, context) : step.call(argument, context, this.message);
  }

  private callAround(around: Around, step: Handler, argument: unknown, context: HandlerContext): Promise<unknown> {
    return around(this, context, (given) => step.call(argument, given as HandlerContext, this.message));
  }

  private contextIn(transaction: HandlerContext['manager'] | undefined): HandlerContext {
    return createContext(this.services, this, transaction);
  }
}

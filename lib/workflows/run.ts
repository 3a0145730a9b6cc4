// One run of a workflow's function: from its first line until it returns, throws, or has nothing left to do but wait.
//
// The problem. A workflow may wait for days and must survive a crash, but a JavaScript function cannot be stored halfway.
// So only its steps are stored. Each claim of the workflow's message calls the function from the top. A step that has ended
// gives its stored result without running again, so the function finds its way back to where it was. That is a replay.
//
// The invariants. The function hears of a step's end only after that end has committed under this worker's claim. It hears
// of one end in each turn of the event loop, in the order of the steps' stored `position`. So a replay takes the same path
// as the first run, even through a `Promise.race`. And a run is not over while it has a read, a write or an attempt of a
// step under way.
//
// An example. A function awaits the step 'pay', a sleep of a day, and the step 'ship'. The first run calls `pay`,
// stores its result at position 1, and stores when the sleep is due. Now every open step waits, so the run ends as
// `suspended`, and the message goes back to wait for a day. The function is simply abandoned, with its promise pending. The second
// run gives it the stored result of 'pay', ends the sleep at position 2, calls `ship`, and ends as `returned`.
//
// A step's stored state is 'Waiting' until it has ended, even while it runs. records.ts describes its other columns.
//
// `ask` takes the function's requests, `proceed` is the loop that decides what happens next, and a step's `StepBehavior`
// does the work of its kind. executor.ts turns the `EndReason` into the completion of the message's attempt.
import { v7 as uuidv7 } from 'uuid';
import type { ErrorInfo } from '../contracts/error-info';
import { MessagingError, StepFailedError } from '../contracts/errors';
import type { Progress } from '../contracts/handler';
import { LIMITS } from '../contracts/limits';
import type { Attempt, OverduePart } from '../handlers/attempt';
import type { FencedWrite } from '../storage/write-while-claimed';
import { MAX_TIMER_MS } from '../support/duration';
import { parseJson } from '../support/json';
import { Mutex } from '../support/mutex';
import { clearTimeout, now, setImmediate, setTimeout } from '../support/timers';
import type { Claim } from '../worker/claim';
import { ResolutionQueue } from './resolution-queue';
import { ProgressBuffer } from './progress-buffer';
import { writeStep, type History, type StepRecord } from './records';
import type { WorkflowServices } from './services';
import type { StepBehavior, WorkflowStep } from './step';

/** Why a run takes the workflow's function no further. */
export type EndReason =
  | { readonly kind: 'returned'; readonly value: unknown }
  | { readonly kind: 'threw'; readonly error: unknown }
  /** All open steps wait. `dueAt` is the earliest time at which any of them has more to do. */
  | { readonly kind: 'suspended'; readonly steps: readonly WorkflowStep[]; readonly dueAt: number }
  /** A read or a write has failed. The run no longer knows what is stored, so a new run must read the steps again. */
  | { readonly kind: 'storageError'; readonly error: unknown }
  /** The worker has interrupted the workflow's attempt, or the claim is lost. */
  | { readonly kind: 'interrupted' };

/**
 * The columns of a step that begins, or that begins again after an operator's retry. `awaits` names the signal that
 * a `waitFor` listens for. That step stores its row only when `awaits` is not yet set, so a retry must clear it.
 */
const FRESH_STEP = {
  state: 'Waiting',
  finishedAt: null,
  position: null,
  dueAt: null,
  attempts: 0,
  awaits: null,
  result: null,
  error: null,
} as const;

/** Calls a workflow's function once, and serves the steps that it asks for. */
export class WorkflowRun {
  /** The attempts of steps that have not completed yet. They are interrupted when the workflow's attempt is. */
  readonly attempts = new Set<Attempt>();
  /** The steps that the function has asked for in this run, by name. */
  readonly steps = new Map<string, WorkflowStep>();
  /** The run's `waitFor` steps look for a signal one at a time, so that two of them cannot take the same signal. */
  readonly signalMutex = new Mutex();
  readonly progress: ProgressBuffer;
  /** The steps that earlier runs have stored, by name. */
  private readonly stored: Map<string, StepRecord>;
  private readonly resolutions = new ResolutionQueue();
  /** The open steps that have nothing to do until a time, a signal or the end of a child. */
  private readonly waiting = new Set<WorkflowStep>();
  /**
   * The steps whose function is still running after its attempt has ended. Such a step is not tried again until that
   * function has returned.
   */
  private readonly overdue = new Set<WorkflowStep>();
  /** The database's clock minus this process's. */
  private readonly clockOffset: number;
  /** The position of the last step that an earlier run has ended. */
  private readonly replayedTo: number;
  /** The earliest time at which a waiting step that is not overdue has more to do. */
  private firstDueAt = Infinity;
  /** The highest position that a step has been given. */
  private lastPosition: number;
  /** How many steps the workflow has, those of earlier runs included. */
  private stepCount: number;
  /** How many promises given to `track` are still pending. */
  private tasksUnderWay = 0;
  /** Whether this run has stored a step. */
  private hasSavedStep = false;
  private endReason: EndReason | undefined;
  private hasFunctionEnded = false;
  private isScheduled = false;
  private timer: NodeJS.Timeout | undefined;
  private finish: ((endReason: EndReason) => void) | undefined;

  constructor(
    readonly services: WorkflowServices,
    readonly claim: Claim,
    readonly attempt: Attempt,
    history: History,
  ) {
    this.stored = new Map(history.steps.map((record) => [record.name, record]));
    this.stepCount = this.stored.size;
    this.lastPosition = history.steps.reduce((last, { position }) => Math.max(last, position ?? 0), 0);
    this.replayedTo = this.lastPosition;
    this.progress = new ProgressBuffer(async (progress) => attempt.plan.progress?.(progress));
    this.clockOffset = history.now - now();
  }

  /**
   * The time by the database's clock. It lags by no more than the time that the history took to arrive from the
   * database.
   */
  get now(): number {
    return Math.floor(now() + this.clockOffset);
  }

  /** Whether the run may store nothing more, in which case steps that are under way must not begin further work. */
  get isAborted(): boolean {
    return this.endReason?.kind === 'interrupted' || this.endReason?.kind === 'storageError';
  }

  /** Calls the workflow's function. Resolves once the run has a reason to end and none of its work is under way. */
  drive(call: () => unknown): Promise<EndReason> {
    this.attempt.onInterrupt = (cause) => {
      this.end({ kind: 'interrupted' });
      for (const attempt of this.attempts) {
        // Abort with the workflow's reason first. Otherwise the step would be told that its own timeout had passed.
        attempt.abort(this.attempt.signal.reason as Error);
        attempt.interrupt(cause);
      }
    };
    return new Promise((finish) => {
      this.finish = finish;
      const end = (endReason: EndReason): void => {
        this.hasFunctionEnded = true;
        this.end(endReason);
      };
      new Promise((resolve) => resolve(call())).then(
        (value) => end({ kind: 'returned', value }),
        (error: unknown) => end({ kind: 'threw', error }),
      );
    });
  }

  /**
   * Begins or replays a step, and returns the promise that the workflow's function awaits. If the run ends first, the
   * promise never settles. That stops the function without running its `catch` or `finally` blocks.
   */
  ask(name: string, createBehavior: () => StepBehavior): Promise<unknown> {
    if (this.hasFunctionEnded) {
      const problem = `flow was used for the step '${name}' after the function of '${this.claim.row.type}' had returned.`;
      return Promise.reject(new MessagingError(`${problem} Await every step.`));
    }
    if (this.endReason?.kind === 'suspended') this.warnOfLateStep();
    const resolution = new Promise((resolve, reject) => {
      if (this.endReason) return;
      try {
        const behavior = createBehavior();
        this.begin({
          behavior,
          record: this.recordOf(name, behavior),
          isStored: this.stored.has(name),
          resolve,
          reject,
        });
      } catch (error) {
        this.end({ kind: 'threw', error });
      }
    });
    // The function may await the promise only after it has been rejected, which must not count as an unhandled
    // rejection.
    resolution.catch(() => undefined);
    return resolution;
  }

  report(progress: Progress): void {
    this.progress.add(progress);
    this.schedule();
  }

  /**
   * Gives the run a reason to end. The first reason stands, except that a storage error or an interruption replaces an
   * ordinary reason, which the run could then no longer record. An interruption replaces any reason.
   */
  end(endReason: EndReason): void {
    const takesPrecedence = endReason.kind === 'interrupted' || (endReason.kind === 'storageError' && !this.isAborted);
    if (!this.endReason || takesPrecedence) this.endReason = endReason;
    this.schedule();
  }

  /** Stores a step with these changes, in one transaction with `alongside`. Rejects if the claim is lost. */
  async save(
    step: WorkflowStep,
    changes: Partial<StepRecord>,
    alongside: Omit<FencedWrite, 'claim' | 'changes'> = {},
  ): Promise<void> {
    const { record, fenced } = this.draft(step, changes, alongside);
    const isWorthRetrying = (): boolean => !this.attempt.isOver;
    if (await this.services.runWriter.write(fenced, isWorthRetrying)) return this.onSaved(step, record);
    this.onLost();
    throw new MessagingError('The claim on the workflow was lost.');
  }

  /**
   * Builds the write that `save` would send, for a caller that has a transaction of its own. A step that ends gets its
   * position here, and its place in the queue of resolutions.
   */
  draft(
    step: WorkflowStep,
    changes: Partial<StepRecord>,
    alongside: Omit<FencedWrite, 'claim' | 'changes'> = {},
  ): { record: StepRecord; fenced: FencedWrite } {
    let record = { ...step.record, ...changes };
    // An earlier draft of this step may have taken a place in the queue, and then failed to commit.
    this.resolutions.withdraw(step);
    if (record.state !== 'Waiting') {
      record = { ...record, position: ++this.lastPosition, finishedAt: this.now, dueAt: null };
      this.resolutions.reserve(step, this.lastPosition);
    }
    const { claim } = this;
    // A stored step is lasting progress, so the run's first write resets the count of the message's attempts.
    const resets = this.hasSavedStep ? [] : [{ kind: 'resetAttempts', id: claim.id } as const];
    return {
      record,
      fenced: { ...alongside, claim, changes: resets, writes: [writeStep(record), ...(alongside.writes ?? [])] },
    };
  }

  /** The write of a draft has committed. */
  onSaved(step: WorkflowStep, record: StepRecord): void {
    step.record = record;
    step.isStored = true;
    this.hasSavedStep = true;
    // A message gets back only so many attempts in a row for broken connections. Progress starts that count anew.
    this.services.refunds.forget(this.claim);
  }

  /** A write has found that this worker no longer holds the claim. */
  onLost(): void {
    this.end({ kind: 'interrupted' });
    this.attempt.interrupt('lost');
  }

  /**
   * The function of a step has ignored its abort signal and is still running. It keeps the workflow's slot until it
   * returns, as an overdue handler does.
   */
  onOverdue(step: WorkflowStep): OverduePart {
    this.overdue.add(step);
    return this.attempt.addOverduePart();
  }

  /** The function of an overdue step has returned at last, so the step may be tried again when it is due. */
  onLateReturn(step: WorkflowStep): void {
    this.overdue.delete(step);
    if (this.waiting.has(step)) this.wait(step, step.record.dueAt ?? Infinity);
  }

  /** Keeps the run from ending until `work` has settled. If `work` rejects, the run ends with a storage error. */
  private track(work: Promise<unknown>): void {
    this.tasksUnderWay++;
    void work
      .catch((error: unknown) => this.end({ kind: 'storageError', error }))
      .then(() => {
        this.tasksUnderWay--;
        this.schedule();
      });
  }

  private warnOfLateStep(): void {
    const { id, row } = this.claim;
    const problem = `Workflow ${id} (${row.type}) asked for a step after it had gone to wait, so that step has not begun.`;
    const fix = 'Await only what flow returns, and put all other work in a step.';
    this.services.reporter.log('warn', `late step ${row.type}`, `${problem} ${fix}`);
  }

  /** The stored row of a step, or a new row. Throws if the function has broken a rule of steps. */
  private recordOf(name: string, { kind }: StepBehavior): StepRecord {
    const subject = `The step '${name}' of '${this.claim.row.type}'`;
    if (this.steps.has(name)) {
      throw new MessagingError(
        `${subject} is used twice. Give each step its own name; in a loop, add the index or an id.`,
      );
    }
    const known = this.stored.get(name);
    if (known && known.kind !== kind) {
      throw new MessagingError(
        `${subject} was stored by flow.${known.kind}(), and is now a flow.${kind}(). Give the new step another name.`,
      );
    }
    if (known?.redo && known.state === 'Failed') {
      // An operator has retried the workflow. A step with children, whose number is `total`, keeps `redo` until it has
      // queued the failed ones again.
      return { ...known, ...FRESH_STEP, redo: known.total > 0 };
    }
    if (known) return known;
    if (++this.stepCount > LIMITS.steps) {
      throw new MessagingError(
        `${subject} is over the limit of ${LIMITS.steps} steps. Use flow.map(), or divide it into child workflows.`,
      );
    }
    return {
      ...FRESH_STEP,
      id: uuidv7(),
      workflowId: this.claim.id,
      name,
      kind,
      startedAt: this.now,
      total: 0,
      launched: false,
      failFast: false,
      watched: false,
      redo: false,
    };
  }

  private begin(step: WorkflowStep): void {
    const { name, state, position } = step.record;
    this.steps.set(name, step);
    if (state === 'Waiting') return this.advance(step);
    this.resolutions.reserve(step, position!);
    this.track(this.prepareResolution(step));
  }

  private advance(step: WorkflowStep): void {
    // A stopping worker begins no step. The step is left due at once, for another worker to run.
    if (this.services.isStopping) return this.wait(step, 0);
    const advanced = step.behavior.advance(step).then(() => {
      if (step.record.state !== 'Waiting') return this.prepareResolution(step);
      return this.wait(step, step.record.dueAt ?? Infinity);
    });
    this.track(advanced);
  }

  private wait(step: WorkflowStep, dueAt: number): void {
    this.waiting.add(step);
    if (!this.overdue.has(step)) this.firstDueAt = Math.min(this.firstDueAt, dueAt);
    this.schedule();
  }

  private async prepareResolution(step: WorkflowStep): Promise<void> {
    const { name, state, error } = step.record;
    if (state === 'Failed') {
      return this.resolutions.markReady(step, () =>
        step.reject(new StepFailedError(name, parseJson(error) as ErrorInfo)),
      );
    }
    const value = await step.behavior.read(step);
    this.resolutions.markReady(step, () => step.resolve(value));
  }

  /**
   * Calls `proceed` in a later turn of the event loop. By then the function has asked for all the steps that follow
   * from the last resolution.
   */
  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    setImmediate(() => {
      this.isScheduled = false;
      this.proceed();
    });
  }

  /** Delivers one resolution. If none is ready, advances the steps that are due, or else finishes an idle run. */
  private proceed(): void {
    clearTimeout(this.timer);
    if (!this.endReason && this.resolutions.deliverNext()) return this.schedule();
    // A replay reports its early progress again. That is held back until every stored end that the function has asked for has
    // been delivered, or the stored progress would go backwards.
    const hasCaughtUp = this.resolutions.nextPosition > this.replayedTo;
    const mayStoreProgress = this.endReason ? !this.isAborted : hasCaughtUp;
    if (mayStoreProgress) this.progress.flush();
    const mayBegin = !this.endReason && !this.services.isStopping;
    if (mayBegin && this.firstDueAt <= this.now) this.advanceDue();
    if (this.tasksUnderWay > 0) {
      if (mayBegin && this.firstDueAt < Infinity)
        this.timer = setTimeout(() => this.schedule(), Math.min(this.firstDueAt - this.now + 1, MAX_TIMER_MS));
    } else if (this.endReason || this.waiting.size > 0) {
      const retriesAt = Array.from(this.overdue, ({ record }) => record.dueAt ?? Infinity);
      const dueAt = Math.min(this.firstDueAt, ...retriesAt);
      this.endReason ??= { kind: 'suspended', steps: [...this.waiting], dueAt };
      this.finish!(this.endReason);
    }
  }

  /**
   * Advances the waiting steps whose time has come. The earliest goes first, so that it wins a race between two timers
   * that have both run out.
   */
  private advanceDue(): void {
    const at = this.now;
    const dueAtOf = ({ record }: WorkflowStep): number => record.dueAt ?? Infinity;
    // Two steps with no time differ by NaN, and count as equal.
    const all = [...this.waiting].sort((a, b) => dueAtOf(a) - dueAtOf(b) || 0);
    this.waiting.clear();
    this.firstDueAt = Infinity;
    for (const step of all) {
      step.isDue = dueAtOf(step) <= at && !this.overdue.has(step);
      if (step.isDue) this.advance(step);
      else this.wait(step, dueAtOf(step));
    }
  }
}

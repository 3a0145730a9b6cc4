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
import type { FeatureServices } from '../worker/extension';
import { Answers } from './answers';
import { HeldProgress } from './held-progress';
import { writeStep, type History, type StepRecord } from './records';
import type { Kind, Step } from './step';

/** What the runs of one worker share. */
export interface WorkflowServices extends Pick<
  FeatureServices,
  | 'settings'
  | 'reporter'
  | 'connections'
  | 'outbox'
  | 'announce'
  | 'runWriter'
  | 'handlerServices'
  | 'lender'
  | 'refunds'
> {
  /** From then on no step begins, so that workflows move to other workers between two steps. */
  isStopping: boolean;
}

/** Why the function is not taken further. */
export type Ending =
  | { readonly kind: 'returned'; readonly value: unknown }
  | { readonly kind: 'threw'; readonly error: unknown }
  /** Its steps all wait. `dueAt` is the first time at which one has more to do. */
  | { readonly kind: 'waits'; readonly steps: readonly Step[]; readonly dueAt: number }
  /** A read or a write has failed. What was stored is no longer known, so it must be read again. */
  | { readonly kind: 'trouble'; readonly error: unknown }
  | { readonly kind: 'interrupted' };

/** How a step begins, and begins again after an operator's retry. With no `awaits`, a wait stores itself anew. */
const FRESH = {
  state: 'Waiting',
  finishedAt: null,
  position: null,
  dueAt: null,
  attempts: 0,
  awaits: null,
  result: null,
  error: null,
} as const;

/** One run of a workflow's function, from the top until it ends or has to wait. */
export class Run {
  /** The attempts of its steps whose functions have not returned. */
  readonly attempts = new Set<Attempt>();
  /** By name. */
  readonly steps = new Map<string, Step>();
  /** Its steps take turns to look for a signal, so that two do not get the same one. */
  readonly signalLooks = new Mutex();
  readonly progress: HeldProgress;
  private readonly recorded: Map<string, StepRecord>;
  private readonly answers = new Answers();
  private readonly waits = new Set<Step>();
  /** The steps whose function has outlived its attempt. None is tried again until that has returned. */
  private readonly overdue = new Set<Step>();
  private readonly clockOffset: number;
  /** The position of the last step that an earlier run has ended. */
  private readonly replayedTo: number;
  private firstDueAt = Infinity;
  private position: number;
  private count: number;
  /** How many steps are being taken further just now. */
  private busy = 0;
  private hasRecorded = false;
  private ending: Ending | undefined;
  private hasFunctionEnded = false;
  private isScheduled = false;
  private timer: NodeJS.Timeout | undefined;
  private finish: ((ending: Ending) => void) | undefined;

  constructor(
    readonly services: WorkflowServices,
    readonly claim: Claim,
    readonly attempt: Attempt,
    history: History,
  ) {
    this.recorded = new Map(history.steps.map((record) => [record.name, record]));
    this.count = this.recorded.size;
    this.position = history.steps.reduce((last, { position }) => Math.max(last, position ?? 0), 0);
    this.replayedTo = this.position;
    this.progress = new HeldProgress(async (progress) => attempt.plan.progress?.(progress));
    this.clockOffset = history.now - now();
  }

  /** By the database's clock, which it trails by no more than the way back of one answer. */
  get now(): number {
    return Math.floor(now() + this.clockOffset);
  }

  /** Whether steps that are under way should begin nothing more. */
  get isCalledOff(): boolean {
    return this.ending?.kind === 'interrupted' || this.ending?.kind === 'trouble';
  }

  /** Calls the function, and resolves once nothing that it has begun is under way. */
  drive(call: () => unknown): Promise<Ending> {
    this.attempt.onInterrupt = (cause) => {
      this.end({ kind: 'interrupted' });
      for (const attempt of this.attempts) {
        // The workflow's reason comes first, since it is not the step's own timeout that has passed.
        attempt.abort(this.attempt.signal.reason as Error);
        attempt.interrupt(cause);
      }
    };
    return new Promise((finish) => {
      this.finish = finish;
      const end = (ending: Ending): void => {
        this.hasFunctionEnded = true;
        this.end(ending);
      };
      new Promise((resolve) => resolve(call())).then(
        (value) => end({ kind: 'returned', value }),
        (error: unknown) => end({ kind: 'threw', error }),
      );
    });
  }

  /** Once the run has ended, the promise never settles. That stops the function without running its `finally`. */
  ask(name: string, kindOf: () => Kind): Promise<unknown> {
    if (this.hasFunctionEnded) {
      const problem = `flow was used for the step '${name}' after the function of '${this.claim.row.type}' had returned.`;
      return Promise.reject(new MessagingError(`${problem} Await every step.`));
    }
    if (this.ending?.kind === 'waits') this.warnOfUnseenWait();
    const answer = new Promise((resolve, reject) => {
      if (this.ending) return;
      try {
        const kind = kindOf();
        this.begin({ kind, record: this.recordOf(name, kind), isStored: this.recorded.has(name), resolve, reject });
      } catch (error) {
        this.end({ kind: 'threw', error });
      }
    });
    // It may be awaited only after it has been rejected.
    answer.catch(() => undefined);
    return answer;
  }

  report(progress: Progress): void {
    this.progress.add(progress);
    this.schedule();
  }

  /** The first reason stands, unless the run may not even record that. */
  end(ending: Ending): void {
    const isGraver = ending.kind === 'interrupted' || (ending.kind === 'trouble' && !this.isCalledOff);
    if (!this.ending || isGraver) this.ending = ending;
    this.schedule();
  }

  /** Stores a step with these changes, and with what else must commit with them. */
  async save(step: Step, changes: Partial<StepRecord>, beside: Omit<FencedWrite, 'claim'> = {}): Promise<void> {
    const { record, fenced } = this.draft(step, changes, beside);
    if (await this.services.runWriter.write(fenced, () => !this.attempt.isOver)) return this.onSaved(step, record);
    this.onLost();
    throw new MessagingError('The claim on the workflow was lost.');
  }

  /** What `save` would write. A step that ends takes its place in the order of answers. */
  draft(
    step: Step,
    changes: Partial<StepRecord>,
    beside: Omit<FencedWrite, 'claim'> = {},
  ): { record: StepRecord; fenced: FencedWrite } {
    let record = { ...step.record, ...changes };
    this.answers.withdraw(step);
    if (record.state !== 'Waiting') {
      record = { ...record, position: ++this.position, finishedAt: this.now, dueAt: null };
      this.answers.reserve(step, this.position);
    }
    const { claim } = this;
    const forgiven = this.hasRecorded ? [] : [{ kind: 'resetAttempts', id: claim.id } as const];
    return {
      record,
      fenced: { ...beside, claim, changes: forgiven, writes: [writeStep(record), ...(beside.writes ?? [])] },
    };
  }

  onSaved(step: Step, record: StepRecord): void {
    step.record = record;
    step.isStored = this.hasRecorded = true;
    this.services.refunds.forget(this.claim);
  }

  onLost(): void {
    this.end({ kind: 'interrupted' });
    this.attempt.interrupt('lost');
  }

  /** The function of a step has ignored its signal. It keeps the workflow's slot as an overdue handler keeps its own. */
  onOverdue(step: Step): OverduePart {
    this.overdue.add(step);
    return this.attempt.addOverduePart();
  }

  onLateReturn(step: Step): void {
    this.overdue.delete(step);
    if (this.waits.has(step)) this.wait(step, step.record.dueAt ?? Infinity);
  }

  /** Keeps the run from ending until `work` has. If that fails, the run is in trouble. */
  track(work: Promise<unknown>): void {
    this.busy++;
    void work
      .catch((error: unknown) => this.end({ kind: 'trouble', error }))
      .then(() => {
        this.busy--;
        this.schedule();
      });
  }

  private warnOfUnseenWait(): void {
    const { id, row } = this.claim;
    const problem = `Workflow ${id} (${row.type}) asked for a step after it had gone to wait, so that step has not begun.`;
    const fix = 'Await only what flow returns, and put all other work in a step.';
    this.services.reporter.log('warn', `late step ${row.type}`, `${problem} ${fix}`);
  }

  private recordOf(name: string, { kind }: Kind): StepRecord {
    const subject = `The step '${name}' of '${this.claim.row.type}'`;
    if (this.steps.has(name)) {
      throw new MessagingError(
        `${subject} is used twice. Give each step its own name; in a loop, add the index or an id.`,
      );
    }
    const known = this.recorded.get(name);
    if (known && known.kind !== kind) {
      throw new MessagingError(
        `${subject} was stored by flow.${known.kind}(), and is now a flow.${kind}(). Give the new step another name.`,
      );
    }
    if (known) return known.redo && known.state === 'Failed' ? { ...known, ...FRESH, redo: known.total > 0 } : known;
    if (++this.count > LIMITS.steps) {
      throw new MessagingError(
        `${subject} is over the limit of ${LIMITS.steps} steps. Use flow.map(), or divide it into child workflows.`,
      );
    }
    const children = { total: 0, launched: false, failFast: false, watched: false, redo: false };
    return { id: uuidv7(), workflowId: this.claim.id, name, kind, startedAt: this.now, ...FRESH, ...children };
  }

  private begin(step: Step): void {
    const { name, state, position } = step.record;
    this.steps.set(name, step);
    if (state === 'Waiting') return this.advance(step);
    this.answers.reserve(step, position!);
    this.track(this.prepareAnswer(step));
  }

  private advance(step: Step): void {
    if (this.services.isStopping) return this.wait(step, 0);
    const advanced = step.kind.advance(this, step).then(() => {
      if (step.record.state !== 'Waiting') return this.prepareAnswer(step);
      return this.wait(step, step.record.dueAt ?? Infinity);
    });
    this.track(advanced);
  }

  private wait(step: Step, dueAt: number): void {
    this.waits.add(step);
    if (!this.overdue.has(step)) this.firstDueAt = Math.min(this.firstDueAt, dueAt);
    this.schedule();
  }

  private async prepareAnswer(step: Step): Promise<void> {
    const { name, state, error } = step.record;
    if (state === 'Failed') {
      return this.answers.ready(step, () => step.reject(new StepFailedError(name, parseJson(error) as ErrorInfo)));
    }
    const value = await step.kind.read(this, step);
    this.answers.ready(step, () => step.resolve(value));
  }

  /** In a later turn of the event loop, by when the function has asked for all that follows from the last answer. */
  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    setImmediate(() => {
      this.isScheduled = false;
      this.proceed();
    });
  }

  private proceed(): void {
    clearTimeout(this.timer);
    if (!this.ending && this.answers.giveNext()) return this.schedule();
    if (this.ending ? !this.isCalledOff : this.answers.nextPosition > this.replayedTo) this.progress.release();
    const mayBegin = !this.ending && !this.services.isStopping;
    if (mayBegin && this.firstDueAt <= this.now) this.advanceDue();
    if (this.busy > 0) {
      if (mayBegin && this.firstDueAt < Infinity)
        this.timer = setTimeout(() => this.schedule(), Math.min(this.firstDueAt - this.now + 1, MAX_TIMER_MS));
    } else if (this.ending || this.waits.size > 0) {
      const retriesAt = Array.from(this.overdue, ({ record }) => record.dueAt ?? Infinity);
      const dueAt = Math.min(this.firstDueAt, ...retriesAt);
      this.finish!((this.ending ??= { kind: 'waits', steps: [...this.waits], dueAt }));
    }
  }

  /** Earliest first, so that of two timers that have both run out, the earlier wins a race. */
  private advanceDue(): void {
    const [at, dueAtOf] = [this.now, ({ record }: Step): number => record.dueAt ?? Infinity];
    const all = [...this.waits].sort((a, b) => dueAtOf(a) - dueAtOf(b) || 0);
    this.waits.clear();
    this.firstDueAt = Infinity;
    for (const step of all) {
      step.isDue = dueAtOf(step) <= at && !this.overdue.has(step);
      if (step.isDue) this.advance(step);
      else this.wait(step, dueAtOf(step));
    }
  }
}

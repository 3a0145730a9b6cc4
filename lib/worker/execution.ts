import { AsyncResource } from 'node:async_hooks';
import { Attempt, type AttemptListener, type Interruption } from '../handlers/attempt';
import { conclude } from '../handlers/transaction';
import type { Outcome } from '../lifecycle/verdict';
import type { Settlement, SettleResult } from '../storage/records';
import { inIsolatedRun, type IsolatedRun } from '../support/isolated-waits';
import { clearTimeout, now, setTimeout } from '../support/timers';
import type { HandlerTransaction } from '../storage/transaction';
import { Admission } from './admission';
import type { Claim } from './claim';
import { reportEnding, reportFailure, reportStart, reportTrouble } from './endings';
import type { Leased } from './leases';
import type { Needs } from './needs';
import { acknowledgementOf, planOf } from './plan';
import type { Engine } from './runtime';
import type { Submitter } from './settler';
import { settlementOf, type Decided } from './settlement';
import { PART, WHOLE_GRANT, type Applicant, type Slots } from './slots';
import { substituteFor } from './unstorable';

export type RunState = 'buffered' | 'admitting' | 'running' | 'settling' | 'overdue' | 'done';

/** Every move that a run can make. */
const MOVES: Record<RunState, readonly RunState[]> = {
  /** Claimed, and waiting for its grant. */
  buffered: ['admitting', 'settling'],
  /** Granted, and getting its content, its transaction and a fresh lease. */
  admitting: ['running', 'settling'],
  running: ['settling'],
  /** Its outcome is known. That is being written, or is withheld until a handler that ignores its signal returns. */
  settling: ['done', 'overdue'],
  /** Written, but its handler has ignored its signal and still runs. */
  overdue: ['done'],
  done: [],
};

/** The consumer of a run. */
export interface Supervisor {
  readonly engine: Engine;
  readonly slots: Slots;
  readonly withheld: Set<Execution>;
  onSettled(execution: Execution, settlements: readonly Settlement[]): void;
  onDone(execution: Execution): void;
  onChange(): void;
}

const RELEASED: Outcome = { kind: 'released' };
const LEFT_OUT: Outcome = { kind: 'cancelled', hasRun: false };

let count = 0;

/** Settlements that wait for their handler to return. The claims keep their leases meanwhile. */
interface Withheld {
  readonly settlements: Decided[];
  /** By `now()`. */
  readonly since: number;
  readonly limit: NodeJS.Timeout;
}

/** One run, of one claim or many, from the claim until it is settled and its handler has returned. */
export class Execution implements Applicant, AttemptListener, IsolatedRun, Leased, Submitter {
  readonly number = count++;
  readonly needs: Needs;
  /** That of its claim, whoever frees its slot. Each run has its own, since a handler's `enterWith` changes it. */
  readonly #context = new AsyncResource('typeorm-outbox.run');
  #state: RunState = 'buffered';
  #renewedAt: number;
  #isLost = false;
  /** The sum of the parts of its grant that it still holds. */
  #holds = 0;
  #quarantineRound = 0;
  /** How many waits for other messages its isolated handler is in. */
  #isolatedWaits = 0;
  /** Whether a transaction of its own is open, or on its way. */
  #usesConnection = false;
  /** Whether it holds a payload that is too long for the buffer, which only a slot may. */
  #holdsLongContent = false;
  #admission: Admission | undefined;
  /** Let go with the outcome, since it holds the payload. */
  #attempt: Attempt | undefined;
  #isHandlerRunning = false;
  #withheld: Withheld | undefined;
  #mayWithhold = true;
  #duration = 0;
  /** Of a batch: the messages that someone has asked to cancel, and those of them that were left out of the call. */
  #cancelled: Set<string> | undefined;
  #leftOut: ReadonlySet<string> | undefined;

  constructor(
    readonly supervisor: Supervisor,
    readonly claims: readonly Claim[],
    readonly claimedAt: number,
  ) {
    this.needs = supervisor.engine.limits.ofClaim(claims[0]!);
    this.#renewedAt = claimedAt;
    // Giving it back would let other runs begin, and it would have to wait for those again.
    if (this.needs.suspicion === 'isolated') claims[0]!.pass?.prolong();
  }

  get state(): RunState {
    return this.#state;
  }

  get renewedAt(): number {
    return this.#renewedAt;
  }

  get isWaiting(): boolean {
    return this.#state === 'buffered';
  }

  get hasStarted(): boolean {
    return this.#state !== 'buffered' && this.#state !== 'admitting';
  }

  get isSettled(): boolean {
    return this.#state === 'done' || this.#state === 'overdue';
  }

  get isHeldBack(): boolean {
    const { quarantine } = this.supervisor.engine.limits;
    const { suspicion } = this.needs;
    return (
      this.isWaiting && !quarantine.admits(suspicion) && !(suspicion === 'isolated' && quarantine.isolation.isClearing)
    );
  }

  /** Whether its handler, or a step of its workflow, has ignored its signal and still runs. */
  get isOverdue(): boolean {
    return this.#state === 'running' ? this.#attempt!.isOverdue : this.#isHandlerRunning;
  }

  onRenewed(sentAt: number): void {
    this.#renewedAt = sentAt;
  }

  grant(round: number): void {
    this.#move('admitting');
    this.#quarantineRound = round;
    this.#holds = WHOLE_GRANT;
  }

  start(): void {
    if (this.#state !== 'admitting') return;
    this.#context.runInAsyncScope(this.#begin, this);
  }

  /** A batch is told to stop only when nothing that it does is wanted any more. */
  cancel(id: string): void {
    if (this.claims.length === 1 || (this.#cancelled ??= new Set()).add(id).size === this.claims.length)
      this.interrupt('cancel');
  }

  interrupt(cause: Exclude<Interruption, 'timeout'>, delay?: number): void {
    if (this.#state === 'settling') {
      // No retry follows a cancel, and a claim that is lost keeps nothing.
      if (cause === 'cancel' ? !this.claims.some(limitsOthers) : cause === 'lost' && this.claims.length === 1)
        this.stopWithholding();
      return;
    }
    if (this.isSettled) return;
    this.#isLost ||= cause === 'lost';
    if (this.#state === 'running') return this.#attempt!.interrupt(cause);
    if (this.#admission) this.#admission.isCalledOff = true;
    this.#end(cause === 'cancel' ? { kind: 'cancelled', hasRun: false } : { kind: 'released', delay });
  }

  /** Has the outcome written without waiting any longer for the handler to return. */
  stopWithholding(): void {
    this.#mayWithhold = false;
    if (!this.#withheld) return;
    const { settlements, since, limit } = this.#withheld;
    this.#withheld = undefined;
    this.supervisor.withheld.delete(this);
    clearTimeout(limit);
    const waited = Math.floor(now() - since);
    const written = settlements.map((settlement) => afterWaiting(settlement, waited));
    this.supervisor.engine.settler.submit(written, this);
  }

  suspendIsolation(): () => void {
    const { slots, engine } = this.supervisor;
    this.#isolatedWaits++;
    slots.free(this.#holds & PART.quarantine, this.needs, this.#quarantineRound);
    this.#holds &= ~PART.quarantine;
    return () => {
      if (--this.#isolatedWaits > 0 || this.isSettled) return;
      this.#quarantineRound = engine.limits.quarantine.enter('isolated');
      this.#holds |= PART.quarantine;
    };
  }

  onStart(): void {
    for (const claim of this.claims) if (!this.#leftOut?.has(claim.id)) reportStart(this.supervisor.engine, claim);
  }

  onOutcome(outcome: Outcome): void {
    this.#isHandlerRunning = this.#attempt!.isOverdue;
    this.#duration = this.#attempt!.duration;
    const transaction = this.#admission?.transaction;
    if (transaction) void this.#endTransaction(transaction, outcome);
    else this.#end(outcome);
  }

  onLateReturn(): void {
    this.#isHandlerRunning = false;
    this.stopWithholding();
    if (this.#state === 'overdue') this.#move('done');
    this.#giveBack();
  }

  substituteFor(settlement: Decided, index: number, refusal: unknown): Decided | undefined {
    return substituteFor(this.supervisor.engine, this.#loaded()[index]!, settlement, refusal);
  }

  onWritten(settlements: readonly Decided[], results: readonly (SettleResult | undefined)[]): void {
    const { engine } = this.supervisor;
    if (settlements[0]!.replacesSuccess) this.#reportFailures(settlements);
    this.#admission = this.#attempt = undefined;
    this.#move(this.#isHandlerRunning ? 'overdue' : 'done');
    this.supervisor.onSettled(this, settlements);
    for (let i = 0; i < settlements.length; i++) {
      const claim = this.claims[i]!;
      const result = results[i] ?? 'lost';
      if (result !== 'New') engine.pardons.forget(claim);
      const settlement = settlements[i]!;
      if (settlement.sequels) for (const sequel of settlement.sequels) sequel.after?.();
      reportEnding(engine, claim, { duration: this.#duration, settlement, result });
    }
    this.#giveBack();
  }

  #move(to: RunState): void {
    const from = this.#state;
    if (!MOVES[from].includes(to)) throw new Error(`A run cannot go from ${from} to ${to}.`);
    this.#state = to;
    if (from === 'buffered' && to === 'settling') this.supervisor.slots.withdraw(this);
    const endsUnstarted = to === 'settling' && from !== 'running';
    if (to === 'running' || endsUnstarted) for (const { pass } of this.claims) pass?.use(!endsUnstarted);
    if (to === 'done') this.supervisor.onDone(this);
  }

  #begin(): void {
    if (Admission.isNeedless(this.supervisor.engine, this)) this.#run(this.claims, undefined);
    else void this.#admit();
  }

  async #admit(): Promise<void> {
    const admission = (this.#admission = new Admission(this.supervisor.engine, this));
    this.#usesConnection = this.needs.connection;
    let hasRun = false;
    const refusal = await admission.admit(() => {
      hasRun = true;
      this.#run(admission.claims, admission.transaction);
    });
    if (hasRun) return;
    if (refusal === 'lost') this.interrupt('lost');
    else if (refusal && !admission.isCalledOff) this.#end(refusal);
    await admission.transaction?.close();
    this.#usesConnection = false;
    this.#giveBack();
  }

  #run(claims: readonly Claim[], transaction: HandlerTransaction | undefined): void {
    const { engine } = this.supervisor;
    this.#move('running');
    this.#leftOut = this.#cancelled && new Set(this.#cancelled);
    const wanted = this.#leftOut ? without(claims, this.#leftOut) : claims;
    this.#attempt = new Attempt(engine.services, planOf(engine, wanted, transaction));
    if (this.needs.suspicion === 'isolated') this.#startIsolated(this.#attempt);
    else this.#attempt.start(this);
  }

  #startIsolated(attempt: Attempt): void {
    inIsolatedRun(this, () => attempt.start(this));
  }

  #end(outcome: Outcome): void {
    this.#move('settling');
    this.#settle(outcome, false);
  }

  async #endTransaction(transaction: HandlerTransaction, given: Outcome): Promise<void> {
    const { engine } = this.supervisor;
    this.#move('settling');
    const settlements = given.kind === 'returned' ? this.#decide(given) : undefined;
    const acknowledgement = settlements && acknowledgementOf(engine, settlements, transaction);
    const { outcome, result, hadTrouble } = await conclude(transaction, given, engine.reporter, acknowledgement);
    this.#usesConnection = false;
    if (!result) return this.#settle(outcome, hadTrouble ?? false);
    // The rest of a batch is still ours, and is given back.
    if (result === 'lost')
      return this.claims.length > 1 ? this.#settle(RELEASED, false) : this.onWritten(settlements!, []);
    this.#reportFailures(settlements!);
    this.onWritten(settlements!, acknowledgement!.results);
  }

  #settle(given: Outcome, hadTrouble: boolean): void {
    const isPardoned = given.kind === 'threw' && !given.isFinal && this.#isPardoned(given.error, hadTrouble);
    const settlements = this.#decide(isPardoned ? RELEASED : given);
    this.#reportFailures(settlements);
    for (let i = 0; i < settlements.length; i++)
      this.#holdsLongContent ||= this.claims[i]!.row.deferred && needsContent(settlements[i]!);
    const mustWithhold = this.#isHandlerRunning && this.#mustWithhold(settlements);
    this.#attempt = undefined;
    if (!this.#holdsLongContent) this.#admission = undefined;
    if (this.#isLost && this.claims.length === 1) return this.onWritten(settlements, []);
    if (mustWithhold) this.#withhold(settlements);
    else this.supervisor.engine.settler.submit(settlements, this);
    this.#giveBack();
  }

  /** Whether writing these would let a retry, the next of an ordering key or of a throttle start beside the handler. */
  #mustWithhold(settlements: readonly Decided[]): boolean {
    const wouldOverlap = this.#attempt!.wouldOverlap && settlements.some(({ state }) => state === 'New');
    return this.#mayWithhold && (wouldOverlap || this.claims.some(limitsOthers));
  }

  #withhold(settlements: Decided[]): void {
    const limit = setTimeout(() => this.stopWithholding(), this.supervisor.engine.settings.stuckAfter);
    this.#withheld = { settlements, since: now(), limit };
    this.supervisor.withheld.add(this);
  }

  #decide(ofRun: Outcome): Decided[] {
    const claims = this.#loaded();
    const settlements = new Array<Decided>(claims.length);
    for (let i = 0; i < claims.length; i++) {
      const claim = claims[i]!;
      const outcome = this.#leftOut?.has(claim.id) ? LEFT_OUT : (this.#attempt?.outcomeOf(claim.id, ofRun) ?? ofRun);
      settlements[i] = settlementOf(this.supervisor.engine, claim, outcome);
    }
    return settlements;
  }

  #reportFailures(settlements: readonly Decided[]): void {
    for (let i = 0; i < settlements.length; i++) {
      const { outcome } = settlements[i]!;
      if (outcome.kind !== 'threw' && outcome.kind !== 'exhausted') continue;
      reportFailure(this.supervisor.engine, this.#loaded()[i]!, this.#attempt, outcome.error, settlements[i]!);
    }
  }

  /** Trouble of ours spends no attempt. With no DataSource nothing more is claimed, so that needs no bound. */
  #isPardoned(error: unknown, hadTrouble: boolean): boolean {
    const { engine } = this.supervisor;
    const { store, pardons } = engine;
    if (store.pool.isClosed()) return true;
    if (!hadTrouble || !this.claims.map((claim) => pardons.grant(claim)).every(Boolean)) return false;
    reportTrouble(engine, this.claims[0]!, error);
    return true;
  }

  #loaded(): readonly Claim[] {
    return this.#admission?.claims ?? this.claims;
  }

  /** Gives back each part of the grant that the run has no more use for. It is called only from `settling` on. */
  #giveBack(): void {
    const { isSettled } = this;
    let kept = 0;
    if (this.#usesConnection) kept += PART.connection;
    if (this.#isHandlerRunning || (!isSettled && (this.#usesConnection || this.#holdsLongContent))) kept += PART.slot;
    // Until then a crash would still be charged to this message.
    if (!isSettled) kept += PART.quarantine;
    if (this.#state !== 'done') kept += PART.place;
    this.supervisor.slots.free(this.#holds & ~kept, this.needs, this.#quarantineRound);
    this.#holds &= kept;
    this.supervisor.onChange();
  }
}

/** Whether the claim holds an ordering key or a place in a throttle. */
function limitsOthers({ row, pass }: Claim): boolean {
  return row.ordered || pass !== undefined;
}

/** A follow-up holds the content. A result needs it for the failure that takes its place if it cannot be stored. */
function needsContent({ state, followUp, writes }: Settlement): boolean {
  return followUp !== null || (state === 'Succeeded' && writes !== undefined);
}

/** A snooze ends at the time that was asked for, so that a workflow's sleep is not stretched by an overdue step. */
function afterWaiting(settlement: Decided, waited: number): Decided {
  if (settlement.outcome.kind !== 'snoozed') return settlement;
  return { ...settlement, delay: Math.max(settlement.outcome.delay - waited, 0) };
}

function without(claims: readonly Claim[], ids: ReadonlySet<string>): Claim[] {
  return claims.filter(({ id }) => !ids.has(id));
}

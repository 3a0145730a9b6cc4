import { AsyncResource } from 'node:async_hooks';
import { Attempt, type AttemptListener, type Interruption } from '../handlers/attempt';
import { conclude } from '../handlers/transaction';
import type { Completion } from '../lifecycle/verdict';
import type { Settlement, SettleResult } from '../storage/records';
import type { HandlerTransaction } from '../storage/transaction';
import { inIsolatedRun, type IsolatedRun } from '../support/isolated-waits';
import { acknowledgementOf } from './acknowledgement';
import type { Claim } from './claim';
import type { LeasedRun } from './leases';
import { planOf } from './plan';
import { Preparation } from './preparation';
import { reportFailure, reportRefund, reportSettled, reportStart } from './reporting';
import type { Requirements } from './requirements';
import type { Reservation } from './reservation';
import type { RunServices } from './run-services';
import { settlementOf, type RunSettlement } from './settlement';
import type { SettlementListener } from './settler';
import type { Slots, WaitingRun } from './slots';
import { substituteFor } from './unstorable';
import { holdsUpOthers, WithheldSettlements } from './withholding';

export type RunState = 'buffered' | 'preparing' | 'running' | 'settling' | 'overdue' | 'done';

/** Every move that a run can make. */
const MOVES: Record<RunState, readonly RunState[]> = {
  /** It is claimed, and waits for its reservation. */
  buffered: ['preparing', 'settling'],
  /** It has its reservation, and is getting its content, its transaction and a fresh lease. */
  preparing: ['running', 'settling'],
  running: ['settling'],
  /** Its completion is known, and its settlement is being written or is withheld. */
  settling: ['done', 'overdue'],
  /** Its settlement is written, but its handler has ignored its signal and still runs. */
  overdue: ['done'],
  done: [],
};

/** The consumer, as its runs see it. */
export interface RunOwner {
  readonly services: RunServices;
  readonly slots: Pick<Slots, 'withdraw'>;
  readonly withheld: Set<Execution>;
  onSettled(run: Execution, settlements: readonly Settlement[]): void;
  onDone(run: Execution): void;
  /** The run has given something back, so other runs or a claim may be able to start. */
  onChange(): void;
}

const RELEASED: Completion = { kind: 'released' };
const CANCELLED_UNSTARTED: Completion = { kind: 'cancelled', hasRun: false };

let runsMade = 0;

/**
 * One run: all that a worker does with a claim, or with the claims of one call of a batch handler. It lasts from the claim
 * until the settlement is written and the handler has returned.
 *
 * A cancel, a lost lease or a shutdown can come in any state. The run therefore owns its state, and moves only as `MOVES`
 * allows. Every way through `MOVES` passes `settling` exactly once, so each claim is settled once.
 */
export class Execution implements WaitingRun, AttemptListener, IsolatedRun, LeasedRun, SettlementListener {
  readonly number = runsMade++;
  readonly requirements: Requirements;
  /**
   * The asynchronous context of the claim, in which the run starts, whoever has freed its slot. Each run has a context of its
   * own, since a handler's `enterWith` changes it.
   */
  readonly #context = new AsyncResource('typeorm-outbox.run');
  #state: RunState = 'buffered';
  #renewedAt: number;
  #isLost = false;
  #reservation: Reservation | undefined;
  #preparation: Preparation | undefined;
  /** It is dropped as soon as the completion is decided, since it holds the payload. */
  #attempt: Attempt | undefined;
  #duration = 0;
  /** Whether the handler has outlived the completion of its attempt. */
  #isHandlerRunning = false;
  /** Whether the run's transaction is open, or is being begun. */
  #usesConnection = false;
  /** Whether the settlement needs a payload that was too long for the buffer. The slots bound the memory for those. */
  #holdsLongContent = false;
  #withheld: WithheldSettlements | undefined;
  #mayWithhold = true;
  /** In how many waits for other messages its isolated handler is. */
  #isolatedWaits = 0;
  /** For a batch: the ids of the messages that someone has asked to cancel. */
  #cancelled: Set<string> | undefined;
  /** For a batch: the ids of the messages that were cancelled before the call, and were left out of it. */
  #leftOut: ReadonlySet<string> | undefined;

  constructor(
    readonly owner: RunOwner,
    readonly claims: readonly Claim[],
    readonly claimedAt: number,
  ) {
    this.requirements = owner.services.limits.ofClaim(claims[0]!);
    this.#renewedAt = claimedAt;
    // An isolated run waits for the process to empty. If its permit expired meanwhile, it would be given back, other runs
    // would begin, and it would have to wait for those all over again.
    if (this.requirements.suspicion === 'isolated') claims[0]!.permit?.prolong();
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
    return this.#state !== 'buffered' && this.#state !== 'preparing';
  }

  get isSettled(): boolean {
    return this.#state === 'done' || this.#state === 'overdue';
  }

  get isQuarantined(): boolean {
    const { quarantine } = this.owner.services.limits;
    const { suspicion } = this.requirements;
    const isRoomBeingMade = suspicion === 'isolated' && quarantine.isolation.isClearing;
    return this.isWaiting && !quarantine.admits(suspicion) && !isRoomBeingMade;
  }

  /** Whether its handler, or a step of its workflow, has ignored its signal and still runs. */
  get isOverdue(): boolean {
    return this.#state === 'running' ? this.#attempt!.isOverdue : this.#isHandlerRunning;
  }

  onRenewed(sentAt: number): void {
    this.#renewedAt = sentAt;
  }

  onReserved(reservation: Reservation): void {
    this.#move('preparing');
    this.#reservation = reservation;
  }

  start(): void {
    // It may have been interrupted since it got its reservation.
    if (this.#state !== 'preparing') return;
    this.#context.runInAsyncScope(() => {
      if (Preparation.isNeedless(this.owner.services, this)) this.#callHandlers(this.claims, undefined);
      else void this.#prepareAndCall();
    });
  }

  /** A batch is interrupted only once all of its messages are cancelled, since its work is wanted until then. */
  cancel(id: string): void {
    this.#cancelled ??= new Set();
    this.#cancelled.add(id);
    if (this.#cancelled.size === this.claims.length) this.interrupt('cancel');
  }

  release(delay?: number): void {
    this.interrupt('shutdown', delay);
  }

  /** Aborts the handlers if they run. A run that has not started ends at once, and is due again after `delay`. */
  interrupt(cause: Exclude<Interruption, 'timeout'>, delay?: number): void {
    if (this.#state === 'settling') return this.#interruptSettling(cause);
    if (this.isSettled) return;
    this.#isLost ||= cause === 'lost';
    if (this.#state === 'running') return this.#attempt!.interrupt(cause);
    if (this.#preparation) this.#preparation.isAborted = true;
    this.#end(cause === 'cancel' ? CANCELLED_UNSTARTED : { kind: 'released', delay });
  }

  /** Has the settlement written without waiting any longer for the handler to return. */
  stopWithholding(): void {
    this.#mayWithhold = false;
    const withheld = this.#withheld;
    if (!withheld) return;
    this.#withheld = undefined;
    this.owner.withheld.delete(this);
    this.owner.services.settler.submit(withheld.take(), this);
  }

  /** Lets other runs start while this isolated run waits for one of them. The returned function ends the wait. */
  suspendIsolation(): () => void {
    this.#isolatedWaits++;
    this.#reservation!.release('quarantine');
    return () => {
      if (--this.#isolatedWaits === 0 && !this.isSettled) this.#reservation!.reenterQuarantine();
    };
  }

  onStart(): void {
    for (const claim of this.claims) if (!this.#leftOut?.has(claim.id)) reportStart(this.owner.services, claim);
  }

  onCompletion(completion: Completion): void {
    this.#isHandlerRunning = this.#attempt!.isOverdue;
    this.#duration = this.#attempt!.duration;
    const transaction = this.#preparation?.transaction;
    if (transaction) void this.#endTransaction(transaction, completion);
    else this.#end(completion);
  }

  onLateReturn(): void {
    this.#isHandlerRunning = false;
    this.stopWithholding();
    if (this.#state === 'overdue') this.#move('done');
    this.#releaseUnused();
  }

  substituteFor(settlement: RunSettlement, index: number, refusal: unknown): RunSettlement | undefined {
    return substituteFor(this.owner.services, this.#claimsWithContent()[index]!, settlement, refusal);
  }

  onWritten(settlements: readonly RunSettlement[], results: readonly (SettleResult | undefined)[]): void {
    const { services } = this.owner;
    if (settlements[0]!.replacesSuccess) this.#reportFailures(settlements);
    this.#preparation = undefined;
    this.#attempt = undefined;
    this.#move(this.#isHandlerRunning ? 'overdue' : 'done');
    this.owner.onSettled(this, settlements);
    settlements.forEach((settlement, index) => {
      const claim = this.claims[index]!;
      const result = results[index] ?? 'lost';
      if (result !== 'New') services.refunds.forget(claim);
      settlement.effects?.forEach((effects) => effects.after?.());
      reportSettled(services, claim, { duration: this.#duration, settlement, result });
    });
    this.#releaseUnused();
  }

  #move(to: RunState): void {
    const from = this.#state;
    if (!MOVES[from].includes(to)) throw new Error(`A run cannot go from ${from} to ${to}.`);
    this.#state = to;
    if (from === 'buffered' && to === 'settling') this.owner.slots.withdraw(this);
    const endsUnstarted = to === 'settling' && from !== 'running';
    if (to === 'running' || endsUnstarted) for (const { permit } of this.claims) permit?.use(!endsUnstarted);
    if (to === 'done') this.owner.onDone(this);
  }

  /**
   * A settlement that is under way can only be hastened, by no longer withholding it. After a cancel no retry follows, so
   * only other messages are left to protect. After the loss of the only claim, there is nothing left to hold.
   */
  #interruptSettling(cause: Interruption): void {
    const isPointless =
      (cause === 'cancel' && !this.claims.some(holdsUpOthers)) || (cause === 'lost' && this.claims.length === 1);
    if (isPointless) this.stopWithholding();
  }

  async #prepareAndCall(): Promise<void> {
    const preparation = new Preparation(this.owner.services, this);
    this.#preparation = preparation;
    this.#usesConnection = this.requirements.connection;
    const result = await preparation.run(() => this.#callHandlers(preparation.claims, preparation.transaction));
    if (result === 'started') return;
    if (result === 'lost') this.interrupt('lost');
    else if (result !== 'aborted' && !preparation.isAborted) this.#end(result);
    await preparation.transaction?.close();
    this.#usesConnection = false;
    this.#releaseUnused();
  }

  #callHandlers(claims: readonly Claim[], transaction: HandlerTransaction | undefined): void {
    const { services } = this.owner;
    this.#move('running');
    const leftOut = this.#cancelled && new Set(this.#cancelled);
    this.#leftOut = leftOut;
    const wanted = leftOut ? claims.filter(({ id }) => !leftOut.has(id)) : claims;
    const attempt = new Attempt(services.handlerServices, planOf(services, wanted, transaction));
    this.#attempt = attempt;
    if (this.requirements.suspicion === 'isolated') inIsolatedRun(this, () => attempt.start(this));
    else attempt.start(this);
  }

  #end(completion: Completion): void {
    this.#move('settling');
    this.#settle(completion, false);
  }

  /** A success is settled inside the handler's transaction. Any other completion rolls that back, and is settled as usual. */
  async #endTransaction(transaction: HandlerTransaction, given: Completion): Promise<void> {
    const { services } = this.owner;
    this.#move('settling');
    const settlements = given.kind === 'returned' ? this.#settlementsFor(given) : undefined;
    const acknowledgement = settlements && acknowledgementOf(services.workerStore, settlements, transaction);
    const { completion, result, hadTrouble } = await conclude(transaction, given, services.reporter, acknowledgement);
    this.#usesConnection = false;
    if (!result) return this.#settle(completion, hadTrouble ?? false);
    if (result === 'lost') {
      // One lost claim has rolled back the whole batch. The batch's other claims still hold, and are given back.
      return this.claims.length > 1 ? this.#settle(RELEASED, false) : this.onWritten(settlements!, []);
    }
    this.#reportFailures(settlements!);
    this.onWritten(settlements!, acknowledgement!.results);
  }

  /** `hadTrouble` says that the connection or the server has failed the handler's transaction. */
  #settle(completion: Completion, hadTrouble: boolean): void {
    const isRefunded =
      completion.kind === 'threw' && !completion.isFinal && this.#tryRefund(completion.error, hadTrouble);
    const settlements = this.#settlementsFor(isRefunded ? RELEASED : completion);
    this.#reportFailures(settlements);
    this.#holdsLongContent = settlements.some(
      (settlement, n) => this.claims[n]!.row.deferred && needsContent(settlement),
    );
    const mustWithhold = this.#isHandlerRunning && this.#mayWithhold && this.#wouldOverlap(settlements);
    this.#attempt = undefined;
    if (!this.#holdsLongContent) this.#preparation = undefined;
    // The token no longer matches, so there is no point in sending the settlement.
    if (this.#isLost && this.claims.length === 1) return this.onWritten(settlements, []);
    if (mustWithhold) this.#withhold(settlements);
    else this.owner.services.settler.submit(settlements, this);
    this.#releaseUnused();
  }

  /** Whether writing these settlements would let work start beside the handler that still runs. */
  #wouldOverlap(settlements: readonly RunSettlement[]): boolean {
    const isRetried = settlements.some(({ state }) => state === 'New');
    return (isRetried && this.#attempt!.wouldOverlap) || this.claims.some(holdsUpOthers);
  }

  #withhold(settlements: readonly RunSettlement[]): void {
    const { stuckAfter } = this.owner.services.settings;
    this.#withheld = new WithheldSettlements(settlements, stuckAfter, () => this.stopWithholding());
    this.owner.withheld.add(this);
  }

  /** The messages of a batch can each have a completion of their own. */
  #settlementsFor(ofRun: Completion): RunSettlement[] {
    return this.#claimsWithContent().map((claim) => {
      const isLeftOut = this.#leftOut?.has(claim.id);
      const completion = isLeftOut ? CANCELLED_UNSTARTED : (this.#attempt?.completionOf(claim.id, ofRun) ?? ofRun);
      return settlementOf(this.owner.services, claim, completion);
    });
  }

  #reportFailures(settlements: readonly RunSettlement[]): void {
    settlements.forEach((settlement, index) => {
      const { completion } = settlement;
      if (completion.kind !== 'threw' && completion.kind !== 'exhausted') return;
      reportFailure(
        this.owner.services,
        this.#claimsWithContent()[index]!,
        this.#attempt,
        completion.error,
        settlement,
      );
    });
  }

  /** Whether a failed attempt is given back, because the database and not the handler has failed it. */
  #tryRefund(error: unknown, hadTrouble: boolean): boolean {
    const { services } = this.owner;
    // This refund needs no bound, since a worker whose pool is closed claims nothing more.
    if (services.store.pool.isClosed()) return true;
    if (!hadTrouble) return false;
    const areRefunded = this.claims.map((claim) => services.refunds.tryRefund(claim));
    if (areRefunded.includes(false)) return false;
    reportRefund(services, this.claims[0]!, error);
    return true;
  }

  #claimsWithContent(): readonly Claim[] {
    return this.#preparation?.claims ?? this.claims;
  }

  /** Gives back each part of the reservation that the run has no more use for. It is called only from `settling` on. */
  #releaseUnused(): void {
    const { isSettled } = this;
    const needsSlot = this.#isHandlerRunning || (!isSettled && (this.#usesConnection || this.#holdsLongContent));
    if (!needsSlot) this.#reservation?.release('slot');
    if (!this.#usesConnection) this.#reservation?.release('connection');
    // Until the settlement is written, a crash would still count against this message.
    if (isSettled) this.#reservation?.release('quarantine');
    if (this.#state === 'done') this.#reservation?.release('typeLimit');
    this.owner.onChange();
  }
}

/**
 * Whether a settlement keeps the message's content in memory. A follow-up holds a copy. A success with a result needs the
 * content for the failure that takes its place if the result cannot be stored.
 */
function needsContent({ state, followUp, writes }: Settlement): boolean {
  return followUp !== null || (state === 'Succeeded' && writes !== undefined);
}

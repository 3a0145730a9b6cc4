import { InvalidMessageError } from '../core/handler-errors';
import type { Message } from '../core/message';
import { inScope } from '../core/scope';
import { within } from '../core/waiting';
import { isPlainSuccess, type Settlement, type SettleResult } from '../storage/records';
import type { Admission, Holdings } from './admission';
import type { Claim } from './claim';
import { eventBase, reportEnding } from './endings';
import type { HandlerTransaction } from './handler-transaction';
import type { Leases } from './leases';
import { rawMessage, readPayload } from './read-message';
import { runHandlers, type Run } from './run-handlers';
import type { Runtime } from './runtime';
import type { Settler } from './settler';
import { Timeouts } from './timeouts';
import { cancelled, errored, extrasOf, released, succeeded } from './verdict';

/** How the handlers ended: undefined if they returned. */
type Failure = { readonly thrown: unknown } | undefined;

export type OnSettled = (claim: Claim, settlement: Settlement) => void;

/** Takes one claim from its slot to its settlement. */
export class Executor {
  private readonly timeouts: Timeouts;

  constructor(
    private readonly runtime: Runtime,
    private readonly admission: Admission,
    private readonly leases: Leases,
    private readonly settler: Settler,
  ) {
    this.timeouts = new Timeouts(runtime.settings.stuckAfter);
  }

  /** Resolves when the handlers have returned, which for one that ignores its signal is long after `onSettled`. */
  async execute(claim: Claim, onSettled: OnSettled): Promise<Claim> {
    const holdings: Holdings = {};
    const isReady = this.admission.isReady(claim, performance.now());
    let settlement = isReady ? undefined : await this.admission.admit(claim, holdings);
    let handlers: Promise<void> | undefined;
    let result: SettleResult | undefined;
    settlement ??= await new Promise<Settlement>((resolve) => {
      handlers = this.invoke(claim, holdings.transaction, this.begin(claim, resolve));
    });
    claim.phase = 'settling';
    claim.onInterrupt = undefined;

    const { transaction } = holdings;
    if (transaction && settlement.state === 'Succeeded') {
      try {
        result = await within(this.runtime.settings.queryTimeout, 'COMMIT', this.commit(transaction, settlement));
      } catch (error) {
        // If the COMMIT did go through, the token no longer matches and this changes nothing.
        settlement = errored(claim, error, this.runtime.registry);
      }
    }
    if (transaction) await transaction.rollBack();
    claim.transactionPermit?.give();
    // Only slots may hold payloads too long for the buffer, however many results are waiting to be written.
    claim.content = claim.row;
    const keepsSlot = claim.row.deferred && settlement.followUp;
    if (keepsSlot) await this.settleInSlot(claim, settlement, result, holdings, onSettled);
    else this.settle(claim, settlement, result, holdings.leaveQuarantine, onSettled);
    if (claim.isAbandoned) await handlers;
    return claim;
  }

  /** Starts the clock. The returned function ends the attempt, unless an interruption has done so first. */
  private begin(claim: Claim, resolve: (settlement: Settlement) => void): (failure?: Failure) => void {
    const { events } = this.runtime.reporter;
    const end = (failure?: Failure): void => {
      if (claim.phase !== 'running') return;
      claim.phase = 'settling';
      claim.duration = performance.now() - claim.since;
      if (claim.timer) clearTimeout(claim.timer);
      resolve(this.judge(claim, failure));
    };
    claim.phase = 'running';
    claim.since = performance.now();
    claim.onInterrupt = () => claim.isAbandoned && end();
    this.timeouts.watch(claim);
    if (claim.isAbandoned) end();
    else if (events.observed) events.next({ type: 'started', ...eventBase(claim), recovered: claim.row.recovered });
    return end;
  }

  /** `result` is given if the handler's transaction has written the settlement already. */
  private settle(
    claim: Claim,
    settlement: Settlement,
    result: SettleResult | undefined,
    leaveQuarantine: Holdings['leaveQuarantine'],
    onSettled: OnSettled,
  ): void {
    const done = (reached: SettleResult | undefined): void => {
      this.leases.held.delete(claim);
      // Only now, since a crash before the result is written would still be charged to this message.
      leaveQuarantine?.();
      onSettled(claim, settlement);
      reportEnding(this.runtime, claim, settlement, reached ?? 'lost');
    };
    if (result || claim.interruption === 'lost') done(result);
    else this.settler.submit({ settlement, done });
  }

  /** Resolves once the settlement is written. */
  private settleInSlot(
    claim: Claim,
    settlement: Settlement,
    result: SettleResult | undefined,
    { leaveQuarantine }: Holdings,
    onSettled: OnSettled,
  ): Promise<void> {
    return new Promise((resolve) => {
      this.settle(claim, settlement, result, leaveQuarantine, () => {
        onSettled(claim, settlement);
        resolve();
      });
    });
  }

  private judge(claim: Claim, failure: Failure): Settlement {
    const { registry } = this.runtime;
    // A handler that returns after its signal was aborted may have stopped half-way, so that is no success.
    if (claim.wasCancelled) return cancelled(claim, true);
    if (claim.interruption === 'timeout') return errored(claim, claim.abortReason, registry);
    if (claim.interruption) return released(claim);
    if (claim.snoozed) return released(claim, claim.snoozed.delay);
    return failure ? errored(claim, failure.thrown, registry) : succeeded(claim);
  }

  private async invoke(
    claim: Claim,
    transaction: HandlerTransaction | undefined,
    end: (failure?: Failure) => void,
  ): Promise<void> {
    const { services, settings } = this.runtime;
    const { row, route } = claim;
    try {
      if (row.createdAt === null) throw new InvalidMessageError('The body row of the message is missing.');
      const message: Message & { payload: unknown } = rawMessage(row, claim.stream, claim.content);
      const payload = readPayload(route, message.payload);
      message.payload = payload instanceof Promise ? await payload : payload;
      const run: Run = {
        route,
        message,
        attempt: claim,
        number: row.attempts,
        maxAttempts: claim.retry.maxAttempts,
        scheduledAt: row.scheduledAt ?? row.createdAt,
        transaction: transaction?.manager,
      };
      const next = (): Promise<void> => inScope(message, () => runHandlers(services, run));
      await (settings.telemetry?.run(
        { message, attempt: run.number, signal: claim.signal, trace: extrasOf(claim).trace },
        next,
      ) ?? next());
    } catch (thrown) {
      return end({ thrown });
    }
    end();
  }

  /** The acknowledgement is the transaction's only touch of the pending row. If it is fenced off, nothing commits. */
  private async commit(transaction: HandlerTransaction, settlement: Settlement): Promise<SettleResult> {
    await transaction.flush();
    const { workerStore } = this.runtime;
    const both = isPlainSuccess(settlement) ? workerStore.acknowledgingCommit?.(settlement) : undefined;
    if (both) {
      transaction.assertLive();
      try {
        await transaction.commit(both.sql);
        return 'Succeeded';
      } catch (error) {
        if (both.meansLost(error)) return 'lost';
        throw error;
      }
    }
    const [result] = await workerStore.settle([settlement], transaction);
    if (result !== 'lost') await transaction.commit();
    return result!;
  }
}

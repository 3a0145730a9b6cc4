import { InvalidMessageError } from '../core/handler-errors';
import { inScope } from '../core/scope';
import { within } from '../core/waiting';
import type { Settlement, SettleResult } from '../storage/records';
import type { Admission, Holdings } from './admission';
import type { Claim } from './claim';
import { eventBase, reportEnding } from './endings';
import type { HandlerTransaction } from './handler-transaction';
import type { Leases } from './leases';
import { rawMessage, readPayload } from './read-message';
import { ownDefinition } from './registry';
import { runHandlers, type Run } from './run-handlers';
import type { Runtime } from './runtime';
import type { Settler } from './settler';
import { cancelled, errored, extrasOf, released, succeeded } from './verdict';

/** How the handlers ended: undefined if they returned. */
type Failure = { readonly thrown: unknown } | undefined;

/** Takes one claim from its slot to its settlement. */
export class Executor {
  constructor(
    private readonly runtime: Runtime,
    private readonly admission: Admission,
    private readonly leases: Leases,
    private readonly settler: Settler,
  ) {}

  /** Resolves when the handlers have returned, which for one that ignores its signal is long after `onSettled`. */
  async execute(claim: Claim, onSettled: (settlement: Settlement) => void): Promise<void> {
    const holdings: Holdings = {};
    const isReady = this.admission.isReady(claim, performance.now());
    let settlement = isReady ? undefined : await this.admission.admit(claim, holdings);
    let handlers: Promise<Failure> | undefined;
    let result: SettleResult | undefined;
    if (!settlement) {
      const ending = this.watch(claim);
      handlers = this.invoke(claim, holdings.transaction);
      settlement = await ending(handlers);
    }
    claim.phase = 'settling';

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

    const final = settlement;
    const done = (reached: SettleResult | undefined): void => {
      this.leases.held.delete(claim);
      // Only now, since a crash before the result is written would still be charged to this message.
      holdings.leaveQuarantine?.();
      reportEnding(this.runtime, claim, final, reached ?? 'lost');
      onSettled(final);
    };
    if (result || claim.interruption === 'lost') done(result);
    else this.settler.submit({ settlement, done });
    if (claim.isAbandoned) await handlers;
  }

  /** Starts the clock. The returned function waits for the handlers, or for the moment to give up on them. */
  private watch(claim: Claim): (handlers: Promise<Failure>) => Promise<Settlement> {
    const { settings, reporter } = this.runtime;
    const timeout = ownDefinition(claim.route)?.timeout ?? settings.stuckAfter;
    const timer = setTimeout(timeOut, timeout, claim, timeout);
    claim.phase = 'running';
    claim.since = performance.now();
    if (reporter.events.observed) {
      reporter.events.next({ type: 'started', ...eventBase(claim), recovered: claim.row.recovered });
    }
    return (handlers) =>
      new Promise((resolve) => {
        const end = (failure?: Failure): void => {
          if (claim.phase !== 'running') return;
          claim.phase = 'settling';
          claim.duration = performance.now() - claim.since;
          clearTimeout(timer);
          resolve(this.judge(claim, failure));
        };
        claim.onInterrupt = () => claim.isAbandoned && end();
        claim.onInterrupt();
        void handlers.then(end);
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

  private async invoke(claim: Claim, transaction: HandlerTransaction | undefined): Promise<Failure> {
    const { services, settings } = this.runtime;
    const { row, route } = claim;
    try {
      if (row.createdAt === null) throw new InvalidMessageError('The body row of the message is missing.');
      const raw = rawMessage(row, claim.stream, claim.content);
      const message = { ...raw, payload: await readPayload(route, raw.payload) };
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
      return undefined;
    } catch (thrown) {
      return { thrown };
    }
  }

  /** The acknowledgement is the transaction's only touch of the pending row. If it is fenced off, nothing commits. */
  private async commit(transaction: HandlerTransaction, settlement: Settlement): Promise<SettleResult> {
    await transaction.flush();
    const [result] = await this.runtime.workerStore.settle([settlement], transaction);
    if (result !== 'lost') await transaction.commit();
    return result!;
  }
}

function timeOut(claim: Claim, timeout: number): void {
  claim.interrupt('timeout', timeout);
}

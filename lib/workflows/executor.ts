import type { JobContext } from '../contracts/handler';
import type { Around, Attempt } from '../handlers/attempt';
import { MAX_DURATION_MS } from '../support/duration';
import type { Claim } from '../worker/claim';
import type { SettlementEffects } from '../worker/extension';
import { maybeCompensatedSteps } from './failure-notes';
import { createFlow } from './flow';
import { HistoryReader } from './history-reader';
import type { History } from './records';
import { redoMarks } from './redo';
import { WorkflowRun, type EndReason } from './run';
import type { WorkflowServices } from './services';
import { StepLog } from './step-log';
import type { Waker } from './waker';

const DELAY_AFTER_STORAGE_ERROR_MS = 1000;

/**
 * Turns each attempt of a workflow's message into a `WorkflowRun`, and the end of that run into the attempt's completion.
 */
export class WorkflowExecutor {
  private readonly histories: HistoryReader;
  private readonly effects = new WeakMap<Claim, SettlementEffects>();

  constructor(
    private readonly services: WorkflowServices,
    private readonly waker: Waker,
  ) {
    this.histories = new HistoryReader(services.connections.in('autocommit'));
  }

  around(claim: Claim): Around {
    return async (attempt, context, call) => {
      let history: History;
      try {
        history = withoutUnsafeRedo(await this.histories.read(claim.id));
      } catch (error) {
        return this.refundOrThrow(claim, attempt, error);
      }
      attempt.throwIfAborted();
      const run = new WorkflowRun(this.services, claim, attempt, history);
      const log = new StepLog();
      const flow = createFlow(run, context as JobContext, log);
      const endReason = await run.drive(() => call(flow));
      if (endReason.kind === 'threw') {
        try {
          const writes = await redoMarks({ run, error: endReason.error, history, log: log.entries, flow, call });
          attempt.throwIfAborted();
          this.effects.set(claim, { writes });
        } catch (error) {
          return this.refundOrThrow(claim, attempt, error);
        }
      }
      return this.conclude(run, endReason);
    };
  }

  /** What the run of this claim has left to be done with the claim's settlement. */
  effectsOf(claim: Claim): SettlementEffects | undefined {
    return this.effects.get(claim);
  }

  /** Returns, throws or snoozes, as an ordinary handler would in order to get the same completion. */
  private conclude(run: WorkflowRun, endReason: EndReason): unknown {
    const { claim, attempt } = run;
    switch (endReason.kind) {
      case 'returned':
        return endReason.value;
      case 'interrupted':
        return attempt.throwIfAborted();
      case 'storageError':
        return this.refundOrThrow(claim, attempt, endReason.error);
      case 'threw':
        attempt.isFinal = true;
        throw endReason.error;
      case 'suspended': {
        // A signal or a child's end that came during the run could not wake the workflow, so look again once it waits.
        const woken = endReason.steps
          .filter(({ behavior }) => behavior.canBeWoken)
          .map(({ record }) => ({ id: record.id, kind: record.kind }));
        const after = (): void => {
          for (const { id, kind } of woken) {
            if (kind === 'waitFor') this.waker.hintSignals();
            else this.waker.hintStep(id);
          }
        };
        this.effects.set(claim, { after });
        const hold = endReason.steps.find((step) => step.hold)?.hold;
        return attempt.snooze(Math.min(Math.max(endReason.dueAt - run.now, 0), MAX_DURATION_MS), { hold });
      }
    }
  }

  /**
   * Ends an attempt whose steps could not be read or stored. That is not the workflow's fault, so the attempt is
   * snoozed and does not count, until the message has had as many refunds as any message may.
   */
  private refundOrThrow(claim: Claim, attempt: Attempt, error: unknown): never {
    const { refunds, reporter } = this.services;
    attempt.throwIfAborted();
    reporter.problem('read or record the steps of a workflow', error);
    if (refunds.tryRefund(claim)) attempt.snooze(DELAY_AFTER_STORAGE_ERROR_MS);
    throw error;
  }
}

/**
 * Clears `redo` on the failed steps that the workflow may have compensated for. An operator's process of schema version
 * 2 retries a workflow without checking for that, so the run has to check.
 */
function withoutUnsafeRedo(history: History): History {
  const unsafe = maybeCompensatedSteps(history.steps);
  if (unsafe.size === 0) return history;
  return { ...history, steps: history.steps.map((step) => (unsafe.has(step.id) ? { ...step, redo: false } : step)) };
}

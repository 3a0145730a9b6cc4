import type { JobContext } from '../contracts/handler';
import { textIn } from '../enqueue/extras';
import type { Around, Attempt } from '../handlers/attempt';
import { StoredResult } from '../jobs/results';
import type { Completion, Verdict } from '../lifecycle/verdict';
import { MAX_DURATION_MS } from '../support/duration';
import type { Claim } from '../worker/claim';
import type { SettlementEffects } from '../worker/extension';
import { requestCheck } from './check-requests';
import { childEnded } from './child-rows';
import { doubtfulSteps } from './failure-notes';
import { createFlow } from './flow';
import { HistoryReader, type History } from './records';
import { redoMarks } from './redo';
import { Run, type Ending, type WorkflowServices } from './run';
import { Trace } from './trace';
import { Waker } from './waker';

const AFTER_TROUBLE_MS = 1000;

/** A child's end commits together with its parent's record of it, so no retention can come between. */
export function childEffects(
  waker: Waker,
  { id, row }: Claim,
  { state, error }: Verdict,
  outcome: Completion,
): SettlementEffects | undefined {
  const stepId = state === 'New' ? undefined : textIn(row.extras, 'step');
  if (stepId === undefined || state === 'New') return undefined;
  const result = outcome.kind === 'returned' && outcome.value instanceof StoredResult ? outcome.value.text : null;
  return { writes: [childEnded(id, state, result, error), requestCheck(stepId)], after: () => waker.hintStep(stepId) };
}

/** Turns the attempt of a workflow's message into a run of its function, and the run's end into the attempt's. */
export class Driver {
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
        history = withoutDoubtfulRedo(await this.histories.read(claim.id));
      } catch (error) {
        return this.giveBack(claim, attempt, error);
      }
      attempt.throwIfAborted();
      const run = new Run(this.services, claim, attempt, history);
      const trace = new Trace();
      const flow = createFlow(run, context as JobContext, trace);
      const ending = await run.drive(() => call(flow));
      if (ending.kind === 'threw') {
        try {
          const writes = await redoMarks({ run, error: ending.error, history, trace: trace.entries, flow, call });
          attempt.throwIfAborted();
          this.effects.set(claim, { writes });
        } catch (error) {
          return this.giveBack(claim, attempt, error);
        }
      }
      return this.conclude(run, ending);
    };
  }

  effectsOf(claim: Claim): SettlementEffects | undefined {
    return this.effects.get(claim);
  }

  private conclude(run: Run, ending: Ending): unknown {
    const { claim, attempt } = run;
    switch (ending.kind) {
      case 'returned':
        return ending.value;
      case 'interrupted':
        return attempt.throwIfAborted();
      case 'trouble':
        return this.giveBack(claim, attempt, ending.error);
      case 'threw':
        attempt.isFinal = true;
        throw ending.error;
      case 'waits': {
        // What came while it ran could not wake it.
        const woken = ending.steps.filter(({ kind }) => kind.isWoken).map(({ record: { id, kind } }) => ({ id, kind }));
        const after = (): void => {
          for (const { id, kind } of woken) {
            if (kind === 'waitFor') this.waker.hintSignals();
            else this.waker.hintStep(id);
          }
        };
        this.effects.set(claim, { after });
        const hold = ending.steps.find((step) => step.hold)?.hold;
        return attempt.snooze(Math.min(Math.max(ending.dueAt - run.now, 0), MAX_DURATION_MS), { hold });
      }
    }
  }

  /** Trouble of ours spends no attempt, up to the bound that all refunds have. */
  private giveBack(claim: Claim, attempt: Attempt, error: unknown): never {
    const { refunds, reporter } = this.services;
    attempt.throwIfAborted();
    reporter.problem('read or record the steps of a workflow', error);
    if (refunds.tryRefund(claim)) attempt.snooze(AFTER_TROUBLE_MS);
    throw error;
  }
}

/** An operator's process of schema version 2 retries a workflow without asking whether it has compensated. */
function withoutDoubtfulRedo(history: History): History {
  const doubtful = doubtfulSteps(history.steps);
  if (doubtful.size === 0) return history;
  return { ...history, steps: history.steps.map((step) => (doubtful.has(step.id) ? { ...step, redo: false } : step)) };
}

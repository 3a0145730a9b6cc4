import type { JobContext } from '../contracts/handler';
import { textIn } from '../enqueue/extras';
import type { Around, Attempt } from '../handlers/attempt';
import { ownDefinition, type Route } from '../handlers/registry';
import { StoredResult } from '../jobs/results';
import type { Outcome, Verdict } from '../lifecycle/verdict';
import { MAX_DURATION_MS } from '../support/duration';
import { Borrowers } from '../worker/borrowers';
import type { Claim } from '../worker/claim';
import type { Feature, Hooks, Sequel } from '../worker/feature';
import type { RunWriter } from '../worker/run-writer';
import type { Runtime, Upkeep } from '../worker/runtime';
import { childEnded } from './child-rows';
import { doubtfulSteps } from './failure-notes';
import { createFlow } from './flow';
import { HistoryReader, type History } from './records';
import { redoMarks } from './redo';
import { Run, type Ending, type Workshop } from './run';
import { Trace } from './trace';
import { Waker } from './waker';

const AFTER_TROUBLE_MS = 1000;

/** Runs workflows, and tells a workflow of the end of any job that is its child. */
export function workflowFeature(runtime: Runtime, writer: RunWriter): Feature {
  const jobs = [...runtime.registry.routes.values()].filter(({ definition }) => definition.kind === 'job');
  if (jobs.length === 0) return {};
  const isWorkflow = (route: Route): boolean => ownDefinition(route)!.isWorkflow === true;
  const waker = new Waker(runtime, jobs.some(isWorkflow));
  const workshop: Workshop = { runtime, writer, borrowers: new Borrowers(runtime.capacity), isStopping: false };
  const driver = new Driver(workshop, waker);

  const ofChild: Hooks = { sequel: (claim, verdict, outcome) => childSequel(waker, claim, verdict, outcome) };
  const ofWorkflow: Hooks = {
    plan: (plan, claim) => ({ ...plan, around: driver.around(claim) }),
    sequel(claim, verdict, outcome) {
      const sequels = [driver.sequelOf(claim), childSequel(waker, claim, verdict, outcome)];
      const writes = sequels.flatMap((sequel) => sequel?.writes ?? []);
      return { writes, after: () => sequels.forEach((sequel) => sequel?.after?.()) };
    },
  };
  const lifetime: Upkeep = {
    async stop() {
      workshop.isStopping = true;
    },
  };
  return {
    upkeep: [lifetime, waker],
    hooks: new Map(jobs.map((route) => [route, isWorkflow(route) ? ofWorkflow : ofChild])),
  };
}

/** A child's end commits together with its parent's record of it, so no retention can come between. */
function childSequel(
  waker: Waker,
  { id, row }: Claim,
  { state, error }: Verdict,
  outcome: Outcome,
): Sequel | undefined {
  const stepId = state === 'New' ? undefined : textIn(row.extras, 'step');
  if (stepId === undefined || state === 'New') return undefined;
  const result = outcome.kind === 'returned' && outcome.value instanceof StoredResult ? outcome.value.text : null;
  return { writes: [childEnded(id, state, result, error)], after: () => waker.hintStep(stepId) };
}

/** Turns the attempt of a workflow's message into a run of its function, and the run's end into the attempt's. */
class Driver {
  private readonly histories: HistoryReader;
  private readonly sequels = new WeakMap<Claim, Sequel>();

  constructor(
    private readonly workshop: Workshop,
    private readonly waker: Waker,
  ) {
    this.histories = new HistoryReader(workshop.runtime.workerStore.connections.in('autocommit'));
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
      const run = new Run(this.workshop, claim, attempt, history);
      const trace = new Trace();
      const flow = createFlow(run, context as JobContext, trace);
      const ending = await run.drive(() => call(flow));
      if (ending.kind === 'threw') {
        try {
          const writes = await redoMarks({ run, error: ending.error, history, trace: trace.entries, flow, call });
          attempt.throwIfAborted();
          this.sequels.set(claim, { writes });
        } catch (error) {
          return this.giveBack(claim, attempt, error);
        }
      }
      return this.conclude(run, ending);
    };
  }

  sequelOf(claim: Claim): Sequel | undefined {
    return this.sequels.get(claim);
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
        this.sequels.set(claim, { after });
        const hold = ending.steps.find((step) => step.hold)?.hold;
        return attempt.snooze(Math.min(Math.max(ending.dueAt - run.now, 0), MAX_DURATION_MS), { hold });
      }
    }
  }

  /** Trouble of ours spends no attempt, up to the bound that all pardons have. */
  private giveBack(claim: Claim, attempt: Attempt, error: unknown): never {
    const { pardons, reporter } = this.workshop.runtime;
    attempt.throwIfAborted();
    reporter.problem('read or record the steps of a workflow', error);
    if (pardons.grant(claim)) attempt.snooze(AFTER_TROUBLE_MS);
    throw error;
  }
}

/** An operator's process of schema version 2 retries a workflow without asking whether it has compensated. */
function withoutDoubtfulRedo(history: History): History {
  const doubtful = doubtfulSteps(history.steps);
  if (doubtful.size === 0) return history;
  return { ...history, steps: history.steps.map((step) => (doubtful.has(step.id) ? { ...step, redo: false } : step)) };
}

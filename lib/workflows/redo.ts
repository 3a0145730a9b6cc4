import { StepFailedError } from '../contracts/errors';
import type { Flow } from '../contracts/workflows';
import type { Write } from '../storage/writes';
import { dryReplay } from './dry-replay';
import { beganAfter, markStep } from './failure-notes';
import type { History } from './records';
import type { WorkflowRun } from './run';
import type { WorkflowStep } from './step';
import type { StepLogEntry } from './step-log';

// When a workflow fails, this file decides which of its failed steps an operator's retry will begin afresh. A failure
// is "handled" if it made the function begin another step, and has "escaped" if the function threw it. A handled
// failure must stay: after `try { ship } catch (e) { refund; throw e }`, a second `ship` would deliver an order that
// has been refunded. If a handled failure has also escaped, no retry is allowed at all.
//
// A step that the function asks for just after a rejection was caused by that rejection. A later step may have been
// too, as after `Promise.allSettled`, or it may belong to a parallel branch that merely went on. To tell the two apart,
// the function is replayed once from memory without the failures, as a retry would first see it. Nothing runs in that
// replay, and a step that the function no longer asks for depended on a failure.

const MAX_LINKED_ERRORS = 10_000;

/** A run whose function has thrown. */
export interface FailedRun {
  readonly run: WorkflowRun;
  readonly error: unknown;
  /** The steps as they were before the run. */
  readonly history: History;
  readonly log: readonly StepLogEntry[];
  readonly flow: Flow;
  readonly call: (flow: Flow) => unknown;
}

/** The writes of `redo` and of notes to the workflow's failed steps, which must commit with the workflow's failure. */
export async function redoMarks(failed: FailedRun): Promise<Write[]> {
  const steps = [...failed.run.steps.values()];
  const failures = steps.filter(({ record }) => record.state === 'Failed');
  const escaped = escapedSteps(failed.error);
  const recent = recentFailures(steps, escaped);
  const handled = await handledFailures(failed, recent, escaped);
  for (const name of overtakenFailures(failed)) if (!escaped.has(name)) handled.add(name);
  const isCompensated = [...handled].some((name) => escaped.has(name));
  return failures.flatMap(({ behavior, record }) => {
    const { id, name, redo, result } = record;
    if (handled.has(name) && escaped.has(name)) return markStep(id, false, { isCompensated: true });
    if (recent.has(name) && !handled.has(name) && !isCompensated)
      return markStep(id, true, behavior.hasWorkflowChildren ? { hasWorkflowChildren: true } : {});
    return redo || result !== null ? markStep(id, false) : [];
  });
}

/** The names of the steps whose failure is this error, one of its causes, or a part of an `AggregateError`. */
function escapedSteps(error: unknown): Set<string> {
  const names = new Set<string>();
  const linked = new Set([error]);
  for (const link of linked) {
    if (link instanceof StepFailedError) names.add(link.step);
    if (!(link instanceof Object) || linked.size > MAX_LINKED_ERRORS) continue;
    const { cause, errors } = link as Partial<AggregateError>;
    for (const next of [cause, Array.isArray(errors) ? (errors as unknown[]) : []].flat()) linked.add(next);
  }
  return names;
}

/**
 * The names of the failed steps that have escaped, and of all that failed after the first of those or after the last
 * success. The function has dealt with earlier failures, and later steps depend on how it did.
 */
function recentFailures(steps: readonly WorkflowStep[], escaped: ReadonlySet<string>): Set<string> {
  const records = steps.map(({ record }) => record);
  const lastSuccess = records.reduce(
    (last, { state, position }) => (state === 'Succeeded' ? Math.max(last, position!) : last),
    0,
  );
  const failures = records.filter(({ state }) => state === 'Failed');
  const from = failures.reduce(
    (first, { name, position }) => (escaped.has(name) ? Math.min(first, position!) : first),
    lastSuccess,
  );
  return new Set(failures.flatMap(({ name, position }) => (position! >= from ? name : [])));
}

/**
 * The names of the failed steps that were still open when the function began another step, as it does for a
 * compensation or after a race. overtaken.ts finds such steps from stored times. Here the run's log is at hand, so that
 * is used.
 */
function overtakenFailures({ run, log: all }: FailedRun): Set<string> {
  const log = all.filter(({ name }) => run.steps.get(name)?.isStored);
  const open = new Set<string>();
  const overtaken = new Set<string>();
  for (const [index, { name, isResolution }] of log.entries()) {
    if (isResolution) open.delete(name);
    else if (run.steps.get(name)!.record.state === 'Failed') open.add(name);
    if (!isResolution || log[index + 1]?.isResolution !== false) continue;
    for (const other of open) overtaken.add(other);
    open.clear();
  }
  return overtaken;
}

/** The names of those `failures` because of which the function has begun a step. */
async function handledFailures(
  failed: FailedRun,
  failures: ReadonlySet<string>,
  escaped: ReadonlySet<string>,
): Promise<Set<string>> {
  const { run, history } = failed;
  const log = failed.log.filter(({ name }) => run.steps.get(name)?.isStored);
  const handled = new Set<string>();
  for (const [index, { name, isResolution }] of log.entries())
    if (isResolution && failures.has(name) && log[index + 1]?.isResolution === false) handled.add(name);
  // A deploy may have removed the code that compensated. Its steps are then stored, but this run has not asked for
  // them.
  const dropped = history.steps.filter(({ name }) => !run.steps.has(name));
  for (const name of failures)
    if (dropped.some((step) => beganAfter(step, run.steps.get(name)!.record))) handled.add(name);
  if ([...handled].some((name) => escaped.has(name))) return handled;

  const withheld = new Set([...failures].filter((name) => !handled.has(name)));
  const firstWithheld = log.findIndex(({ name, isResolution }) => isResolution && withheld.has(name));
  if (firstWithheld < 0 || log.slice(firstWithheld).every(({ isResolution }) => isResolution)) return handled;
  const completed = log.filter(({ name, isResolution }) => isResolution && !withheld.has(name));
  const completedSteps = completed.map(({ name }) => run.steps.get(name)!);
  const independent = await dryReplay(failed.call, failed.flow, completedSteps);
  const lastDependent = log.findLastIndex(({ name, isResolution }) => !isResolution && !independent.has(name));
  for (const [index, { name, isResolution }] of log.entries())
    if (isResolution && withheld.has(name) && index < lastDependent) handled.add(name);
  return handled;
}

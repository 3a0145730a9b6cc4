import type { ErrorInfo } from '../contracts/error-info';
import { StepFailedError } from '../contracts/errors';
import type { Flow } from '../contracts/workflows';
import type { Write } from '../storage/writes';
import { parseJson } from '../support/json';
import { setImmediate } from '../support/timers';
import { beganAfter, markStep } from './failure-notes';
import type { History } from './records';
import type { Run } from './run';
import type { Step } from './step';
import type { TraceEntry } from './trace';

// When a workflow fails, this decides which failed steps an operator's retry will begin afresh. A failure that made the
// function begin another step must stay: after `try { ship } catch (e) { refund; throw e }`, a second `ship` would
// deliver an order that has been refunded. If such a failure is the one that escaped, no retry is allowed at all.
//
// A step that the function asks for just after a rejection was caused by that rejection. A later step may have been, as
// after `Promise.allSettled`, or it may belong to a sibling branch that merely went on. To tell the two apart, the
// function is replayed once from memory without the failures, as a retry would first see it. Nothing runs in that
// replay, and a step that the function no longer asks for depended on a failure.

const MAX_LINKED_ERRORS = 10_000;

/** A run whose function has thrown. */
export interface FailedRun {
  readonly run: Run;
  readonly error: unknown;
  /** The steps as they were before the run. */
  readonly history: History;
  readonly trace: readonly TraceEntry[];
  readonly flow: Flow;
  readonly call: (flow: Flow) => unknown;
}

/** The marks on its failed steps that must commit with the workflow's failure. */
export async function redoMarks(failed: FailedRun): Promise<Write[]> {
  const steps = [...failed.run.steps.values()];
  const failures = steps.filter(({ record }) => record.state === 'Failed');
  const escaped = escapedSteps(failed.error);
  const recent = recentFailures(steps, escaped);
  const handled = await handledFailures(failed, recent, escaped);
  for (const name of overtakenFailures(failed)) if (!escaped.has(name)) handled.add(name);
  const isCompensated = [...handled].some((name) => escaped.has(name));
  return failures.flatMap(({ kind, record: { id, name, redo, result } }) => {
    if (handled.has(name) && escaped.has(name)) return markStep(id, false, { isCompensated: true });
    if (recent.has(name) && !handled.has(name) && !isCompensated)
      return markStep(id, true, kind.hasWorkflowChildren ? { hasWorkflowChildren: true } : {});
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
 * The failures that have escaped, and any since the first of those or since the last success. Earlier failures were
 * dealt with, and later steps rest on them.
 */
function recentFailures(steps: readonly Step[], escaped: ReadonlySet<string>): Set<string> {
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
 * The failed steps that were still open when the function began another, as it does for a compensation or after a race.
 * They are the kind that overtaken.ts describes, told from the trace since the run is still at hand.
 */
function overtakenFailures({ run, trace: all }: FailedRun): Set<string> {
  const trace = all.filter(({ name }) => run.steps.get(name)?.isStored);
  const [open, overtaken] = [new Set<string>(), new Set<string>()];
  for (const [index, { name, isAnswer }] of trace.entries()) {
    if (isAnswer) open.delete(name);
    else if (run.steps.get(name)!.record.state === 'Failed') open.add(name);
    if (!isAnswer || trace[index + 1]?.isAnswer !== false) continue;
    for (const other of open) overtaken.add(other);
    open.clear();
  }
  return overtaken;
}

/** Those of the failures because of which the function has begun a step. */
async function handledFailures(
  failed: FailedRun,
  failures: ReadonlySet<string>,
  escaped: ReadonlySet<string>,
): Promise<Set<string>> {
  const { run, history } = failed;
  const trace = failed.trace.filter(({ name }) => run.steps.get(name)?.isStored);
  const handled = new Set<string>();
  for (const [index, { name, isAnswer }] of trace.entries())
    if (isAnswer && failures.has(name) && trace[index + 1]?.isAnswer === false) handled.add(name);
  // The code that compensated may have been removed by a deploy since.
  const dropped = history.steps.filter(({ name }) => !run.steps.has(name));
  for (const name of failures)
    if (dropped.some((step) => beganAfter(step, run.steps.get(name)!.record))) handled.add(name);
  if ([...handled].some((name) => escaped.has(name))) return handled;

  const withheld = new Set([...failures].filter((name) => !handled.has(name)));
  const firstWithheld = trace.findIndex(({ name, isAnswer }) => isAnswer && withheld.has(name));
  if (firstWithheld < 0 || trace.slice(firstWithheld).every(({ isAnswer }) => isAnswer)) return handled;
  const answered = trace.flatMap(({ name, isAnswer }) => (isAnswer && !withheld.has(name) ? name : []));
  const independent = await replay(failed, answered);
  const lastDependent = trace.findLastIndex(({ name, isAnswer }) => !isAnswer && !independent.has(name));
  for (const [index, { name, isAnswer }] of trace.entries())
    if (isAnswer && withheld.has(name) && index < lastDependent) handled.add(name);
  return handled;
}

/** Calls the function, gives it only these answers, and resolves with the names of the steps that it asks for. */
async function replay({ run, flow, call }: FailedRun, answered: readonly string[]): Promise<Set<string>> {
  const asked = new Map<string, (answer: Promise<unknown>) => void>();
  await new Promise<void>((begun) => {
    const ask = (name: string, ..._rest: unknown[]): Promise<never> => {
      const answer = new Promise((resolve) => asked.set(name, resolve));
      answer.catch(() => undefined);
      begun();
      return answer as Promise<never>;
    };
    const inert: Flow = { ...flow, progress: async () => {}, step: ask, run: ask, map: ask, waitFor: ask, sleep: ask };
    // A handler class may take some time to be resolved, so the answers wait for the first request.
    new Promise((resolve) => resolve(call(inert))).then(() => begun(), begun);
  });
  await nextTurn();
  for (const name of answered) {
    const give = asked.get(name);
    if (!give) continue;
    const step = run.steps.get(name)!;
    const { state, error } = step.record;
    give(
      state === 'Failed'
        ? Promise.reject(new StepFailedError(name, parseJson(error) as ErrorInfo))
        : Promise.resolve(await step.kind.read(run, step)),
    );
    await nextTurn();
  }
  return new Set(asked.keys());
}

function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

import { update, type Write } from '../storage/writes';
import { parseJson } from '../support/json';
import type { StepRecord } from './records';

/**
 * What an operator's retry needs to know of a step that has not succeeded. Such a step has no result, so the note is
 * kept in its `result` column. A step that has `redo` and no note was marked by a worker of schema version 2, which
 * did not ask whether the function had caught the failure.
 */
export interface FailureNote {
  /** The failure escaped only after the function had begun another step because of it. */
  readonly isCompensated?: true;
  /** Its children are workflows, which cannot be written again once their steps are gone. */
  readonly hasWorkflowChildren?: true;
  /** When the workflow was retried. A child that has failed since then has had its retry. */
  readonly retriedAt?: number;
}

export function noteOf({ state, result }: Pick<StepRecord, 'state' | 'result'>): FailureNote | undefined {
  return state === 'Succeeded' ? undefined : (parseJson(result) as FailureNote | undefined);
}

/** Stores whether a retry begins the step afresh, and its note. */
export function markStep(id: string, redo: boolean, note?: FailureNote): Write {
  return update('workflow_step', { id, redo, result: note ? JSON.stringify(note) : null });
}

/** Whether the step is marked to begin afresh by a worker that did not look for compensation. */
export function isUnchecked(step: Pick<StepRecord, 'state' | 'redo' | 'result' | 'finishedAt'>): boolean {
  if (step.state !== 'Failed' || !step.redo) return false;
  const note = noteOf(step);
  // Such a worker also leaves in place a note from before its run.
  return !note || note.isCompensated === true || (note.retriedAt ?? Infinity) < step.finishedAt!;
}

/** Whether a step began once another had failed. Their times are all that the stored rows tell of cause and effect. */
export function beganAfter(step: StepRecord, failure: StepRecord): boolean {
  if (step.id === failure.id || (step.position !== null && step.position < failure.position!)) return false;
  return step.startedAt >= failure.finishedAt!;
}

/** The unchecked steps that must keep their failure, since a later step may have compensated for it. */
export function doubtfulSteps(steps: readonly StepRecord[]): Set<string> {
  const doubtful = steps.filter((failure) => isUnchecked(failure) && steps.some((step) => beganAfter(step, failure)));
  return new Set(doubtful.map(({ id }) => id));
}

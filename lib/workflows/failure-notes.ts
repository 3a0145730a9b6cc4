import { update, type Write } from '../storage/writes';
import { parseJson } from '../support/json';
import type { StepRecord } from './records';

/**
 * What an operator's retry needs to know of a step that has not succeeded. Such a step has no result, so the note is
 * kept in its `result` column. A step that has `redo` and no note was marked by a worker of schema version 2, which did
 * not check whether the function had caught the failure.
 */
export interface FailureNote {
  /** The workflow's function threw this failure only after it had begun another step because of the failure. */
  readonly isCompensated?: true;
  /**
   * The step's children are workflows. Such a child cannot be written again once it and its steps have been removed.
   */
  readonly hasWorkflowChildren?: true;
  /** When the workflow was retried. A child that has failed since then has had its retry. */
  readonly retriedAt?: number;
}

export function noteOf({ state, result }: Pick<StepRecord, 'state' | 'result'>): FailureNote | undefined {
  return state === 'Succeeded' ? undefined : (parseJson(result) as FailureNote | undefined);
}

/** Stores a step's note, and whether a retry of the workflow begins the step afresh. */
export function markStep(id: string, redo: boolean, note?: FailureNote): Write {
  return update('workflow_step', { id, redo, result: note ? JSON.stringify(note) : null });
}

/** Whether a failed step's `redo` was set by a worker of schema version 2, which did not check for compensation. */
export function hasUncheckedRedo(step: Pick<StepRecord, 'state' | 'redo' | 'result' | 'finishedAt'>): boolean {
  if (step.state !== 'Failed' || !step.redo) return false;
  const note = noteOf(step);
  // Such a worker writes no note. It also leaves in place a note from before its run, which then does not fit the mark.
  return !note || note.isCompensated === true || (note.retriedAt ?? Infinity) < step.finishedAt!;
}

/** Whether `step` began after `failure` had failed. The stored rows tell nothing more of cause and effect than that. */
export function beganAfter(step: StepRecord, failure: StepRecord): boolean {
  if (step.id === failure.id || (step.position !== null && step.position < failure.position!)) return false;
  return step.startedAt >= failure.finishedAt!;
}

/**
 * The ids of the steps that must keep their failure despite an unchecked `redo`, because a later step may have
 * compensated for the failure.
 */
export function maybeCompensatedSteps(steps: readonly StepRecord[]): Set<string> {
  const doubtful = steps.filter(
    (failure) => hasUncheckedRedo(failure) && steps.some((step) => beganAfter(step, failure)),
  );
  return new Set(doubtful.map(({ id }) => id));
}

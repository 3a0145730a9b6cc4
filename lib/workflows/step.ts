import type { ErrorInfo } from '../contracts/error-info';
import type { SnoozeOptions } from '../contracts/handler';
import type { StepKind } from '../contracts/workflows';
import type { StepRecord } from './records';

/** What one method of `Flow`, such as `sleep` or `map`, does with its step. An instance serves one step of one run. */
export interface StepBehavior {
  readonly kind: StepKind;
  /** Whether a signal or the end of a child can end the step's wait, and not only the passing of time. */
  readonly canBeWoken?: boolean;
  /** Whether the step's children are workflows. */
  readonly hasWorkflowChildren?: boolean;
  /** Takes a step that has not ended as far as it can go now, and saves what has changed. */
  advance(step: WorkflowStep): Promise<void>;
  /**
   * The value that the workflow's function gets for a step that has succeeded. It is made from what is stored, even in
   * the run that stored it, so that every replay sees the same value.
   */
  read(step: WorkflowStep): unknown;
}

/** A step that the workflow's function has asked for in this run. */
export interface WorkflowStep {
  readonly behavior: StepBehavior;
  /** The step's row as it is stored or, while `isStored` is false, as it will first be stored. */
  record: StepRecord;
  isStored: boolean;
  /**
   * Set once the run has seen the step's `dueAt` pass. A timer ends only then, so timers end in the order of their
   * times, whichever the function asked for first.
   */
  isDue?: boolean;
  /** Set if the step's function has snoozed with the option `hold`. */
  hold?: SnoozeOptions['hold'];
  /** These two settle the promise that the workflow's function holds for the step. */
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

export function succeeded(result: string | null): Partial<StepRecord> {
  return { state: 'Succeeded', result, error: null };
}

export function failed(error: ErrorInfo): Partial<StepRecord> {
  return { state: 'Failed', error: JSON.stringify(error) };
}

import type { ErrorInfo } from '../contracts/error-info';
import type { SnoozeOptions } from '../contracts/handler';
import type { StepKind } from '../contracts/workflows';
import type { StepRecord } from './records';
import type { Run } from './run';

/** What one method of `Flow` does with a step. */
export interface Kind {
  readonly kind: StepKind;
  /** Whether something other than time can end its wait. */
  readonly isWoken?: boolean;
  /** Whether its children are workflows. */
  readonly hasWorkflowChildren?: boolean;
  /** Takes a step that has not ended as far as it can go now, and saves it. */
  advance(run: Run, step: Step): Promise<void>;
  /** What the function gets for a step that has succeeded. It comes from what is stored, also on the first run. */
  read(run: Run, step: Step): unknown;
}

/** A step that the function has asked for in this run. */
export interface Step {
  readonly kind: Kind;
  /** As it is stored, or as it will first be. */
  record: StepRecord;
  isStored: boolean;
  /** Set once the run has seen its time come. Timers end in that order, whichever the function asks for first. */
  isDue?: boolean;
  /** Set if its function has snoozed with one. */
  hold?: SnoozeOptions['hold'];
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

export function succeeded(result: string | null): Partial<StepRecord> {
  return { state: 'Succeeded', result, error: null };
}

export function failed(error: ErrorInfo): Partial<StepRecord> {
  return { state: 'Failed', error: JSON.stringify(error) };
}

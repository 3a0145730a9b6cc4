import { textIn } from '../enqueue/extras';
import { StoredResult } from '../jobs/results';
import type { Completion, Verdict } from '../lifecycle/verdict';
import type { Claim } from '../worker/claim';
import type { SettlementEffects } from '../worker/extension';
import { requestCheck } from './check-requests';
import { childEnded } from './child-rows';
import type { Waker } from './waker';

/**
 * If a job that ends is a workflow's child, copies its end to `workflow_child` and asks for a check of the parent's step.
 * The copy commits together with the end, so retention cannot remove the child before the parent has its result.
 */
export function childEffects(
  waker: Waker,
  { id, row }: Claim,
  { state, error }: Verdict,
  completion: Completion,
): SettlementEffects | undefined {
  if (state === 'New') return undefined;
  const stepId = textIn(row.extras, 'step');
  if (stepId === undefined) return undefined;
  const result =
    completion.kind === 'returned' && completion.value instanceof StoredResult ? completion.value.text : null;
  return { writes: [childEnded(id, state, result, error), requestCheck(stepId)], after: () => waker.hintStep(stepId) };
}

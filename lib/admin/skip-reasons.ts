import type { SkipCode } from '../contracts/workflows';
import type { SkipReason } from './message-contract';

const MAX_IDS = 20;

/** The texts name no step, since a step's name may hold the application's data. */
const TEXTS: Record<SkipCode, string> = {
  compensated:
    'The workflow caught its failure and began another step, which may have undone earlier work. Schedule a new workflow instead.',
  maybeCompensated:
    'The workflow failed under an earlier release, and a step that began afterwards may have undone earlier work. Schedule a new workflow instead.',
  childCompensated:
    'A child workflow began another step after its failure, which may have undone earlier work, so it cannot resume. Schedule a new workflow instead.',
  childRemoved:
    'A child workflow has been removed, and a new one would repeat the steps that it had finished. Schedule a new workflow instead.',
  handledByParent:
    'The parent workflow has dealt with the failure of this child, and would ignore a new result. Schedule a new job if the work is still needed.',
  parentMovedOn:
    'The parent workflow went on to other steps without waiting for this child, and those may have undone earlier work. If the parent has failed, retry that. Otherwise schedule a new job if the work is still needed.',
  replaced: 'An earlier retry of the parent workflow has given the work of this child to another child.',
  parentRemoved:
    'The parent workflow has been removed, and may have dealt with the failure of this child. Schedule a new job if the work is still needed.',
  retryParent:
    'The parent workflow is cancelled or failing, and would not use the result of this child. Retry the parent once it has ended, which revives its children.',
  parentBusy: 'The parent workflow is running just now. Try again once it waits or has ended.',
};

/** Adds the skipped messages of one batch to the reasons of the batches before it. */
export function addReasons(earlier: readonly SkipReason[], skipped: ReadonlyMap<string, SkipCode>): SkipReason[] {
  const reasons = new Map(earlier.map((reason) => [reason.code, reason]));
  for (const [id, code] of skipped) {
    const { count = 0, ids = [] } = reasons.get(code) ?? {};
    reasons.set(code, { code, text: TEXTS[code], count: count + 1, ids: ids.length < MAX_IDS ? [...ids, id] : ids });
  }
  return [...reasons.values()];
}

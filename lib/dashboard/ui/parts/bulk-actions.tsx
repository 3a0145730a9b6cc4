import type { VNode } from 'preact';
import type { ActionName, ActionResult } from '../../../index';
import type { Plan } from '../../protocol';
import { get, post } from '../client';
import { inWords } from '../conditions';
import { number, plural } from '../format';
import { link, route, type Params } from '../route';
import { Action } from './action';
import { confirm, summarize, WORDS } from './action-words';
import { causeOf, notice, perform, type Report, type Work } from './notice';

/** As many ids as fit in a URL that any proxy accepts. */
const IDS_IN_A_CALL = 100;

/** Runs a bulk action. The operator confirms a count of the matching messages, and only those messages are changed. */
export async function actOnAll(action: ActionName, filter: Params, errorText?: string): ReturnType<Work> {
  const askedOn = route.value;
  const plan = await get('plan', { ...filter, action });
  if (route.value !== askedOn) return undefined;
  if (plan.count === 0) return withHeld({ text: 'This applies to none of the messages.' }, plan, filter);
  const remarks = [
    action === 'retry' && filter.state === 'Cancelled' && 'Those that were not yet due will not wait.',
    plan.held > 0 && `It leaves out ${number(plan.held)} more that workers hold, running or prefetched.`,
  ];
  const conditions = Object.entries(filter).flatMap(([name, value]) =>
    value ? [inWords(name, value, errorText)] : [],
  );
  const isAgreed = await confirm(action, plural(plan.count, 'message'), remarks, Object.fromEntries(conditions));
  if (!isAgreed) return undefined;
  const nothingYet = { matched: 0, changed: 0, requested: 0, skipped: 0 };
  return withHeld(await applyPlan(action, plan, nothingYet), plan, filter);
}

function withHeld(report: Report, { held }: Plan, filter: Params): Report {
  if (held === 0) return report;
  const href = link('messages', { ...filter, state: 'InProgress' });
  const text = `${report.text} Skipped ${number(held)} that workers hold.`;
  return { tone: 'warn', ...report, text, link: { text: 'See them', href } };
}

function joinReasons(
  earlier: ActionResult['reasons'] = [],
  later: ActionResult['reasons'] = [],
): ActionResult['reasons'] {
  const joined = new Map(earlier.map((reason) => [reason.code, reason]));
  for (const reason of later) {
    joined.set(reason.code, { ...reason, count: reason.count + (joined.get(reason.code)?.count ?? 0) });
  }
  return [...joined.values()];
}

/**
 * Applies a plan, going on from the counts in `from`. Each batch is a call of its own, so that no call lasts until a
 * proxy times out, and a failure does not lose the counts of earlier batches.
 */
async function applyPlan(action: ActionName, plan: Plan, from: ActionResult): Promise<Report> {
  const { ids, filter, count } = plan;
  let done = from;
  let isStopped = false;
  const stop = { text: 'Stop', press: () => void (isStopped = true) };
  const goOn = { text: 'Go on', press: () => void perform(() => applyPlan(action, plan, done)) };
  const soFar = (): string => `${summarize(action, done)} That is ${number(done.matched)} of ${number(count)}.`;
  do {
    if (isStopped) return { text: `Stopped. ${soFar()}`, tone: 'warn', button: goOn };
    const text = `${number(done.matched)} of ${plural(count, 'message')}…`;
    notice.set({ text, tone: 'busy', progress: done.matched / count, button: stop });
    const batch = ids
      ? { ids: ids.slice(done.matched, done.matched + IDS_IN_A_CALL).join() }
      : { step: 'true', cursor: done.nextCursor };
    try {
      const { matched, changed, requested, skipped, reasons, nextCursor } = await post(action, { ...filter, ...batch });
      done = {
        matched: done.matched + matched,
        changed: done.changed + changed,
        requested: done.requested + requested,
        skipped: done.skipped + skipped,
        reasons: joinReasons(done.reasons, reasons),
        nextCursor,
      };
    } catch (error) {
      return { text: `${soFar()} The next batch may or may not be done. ${causeOf(error)}`, tone: 'bad', button: goOn };
    }
  } while (ids ? done.matched < ids.length : done.nextCursor);
  return { text: summarize(action, done), tone: done.skipped > 0 ? 'warn' : 'good' };
}

export function BulkButton({ action, run }: { action: ActionName; run: Work }): VNode {
  return (
    <Action run={run} look={action === 'delete' ? 'danger' : undefined}>
      {action === 'runNow' ? 'Run all now' : `${WORDS[action].verb} all`}
    </Action>
  );
}

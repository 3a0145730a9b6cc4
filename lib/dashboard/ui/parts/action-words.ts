// How actions on messages are worded, in their questions and their results.
import type { ActionName, ActionResult } from '../../../index';
import { number, plural } from '../format';
import type { Params } from '../route';
import { ask } from './dialog';

export const WORDS: Record<ActionName, { verb: string; done: string; effect: string }> = {
  retry: { verb: 'Retry', done: 'Retried', effect: 'Handlers run again at once, with a new budget of attempts.' },
  runNow: {
    verb: 'Run now',
    done: 'Brought forward',
    effect: 'What is delayed becomes due at once. A waiting workflow waits on.',
  },
  cancel: { verb: 'Cancel', done: 'Cancelled', effect: 'What waits will not run, and what runs is asked to stop.' },
  delete: { verb: 'Delete', done: 'Deleted', effect: 'Payloads and errors are removed. This cannot be undone.' },
};

export const isDangerous = (action: ActionName): boolean => action === 'cancel' || action === 'delete';

/** Asks before an action. A remark that is false is left out. */
export function confirm(action: ActionName, what: string, remarks: unknown[], facts: Params): Promise<boolean> {
  const { verb, effect } = WORDS[action];
  return ask({
    title: action === 'runNow' ? `Run ${what} now?` : `${verb} ${what}?`,
    text: sentences([effect, ...remarks]),
    facts,
    verb: `Yes, ${verb.toLowerCase()}`,
    isDangerous: isDangerous(action),
  });
}

const sentences = (parts: unknown[]): string => parts.filter(Boolean).join(' ');

export function summarize(action: ActionName, { changed, requested, skipped, reasons = [] }: ActionResult): string {
  const others = reasons.reduce((left, { count }) => left - count, skipped);
  return sentences([
    (changed > 0 || requested === 0) && `${WORDS[action].done} ${plural(changed, 'message')}.`,
    requested > 0 && `Asked ${plural(requested, 'running message')} to stop.`,
    others > 0 && `Skipped ${number(others)} that had changed meanwhile, or were locked.`,
    ...reasons.map(({ count, text }) => `Skipped ${number(count)}: ${text}`),
  ]);
}

import { z } from 'zod';
import { ValidationError } from '../contracts/errors';
import type { MessageState } from '../contracts/message';
import { slices } from '../support/batch-queue';
import { optionsObject, parseOrThrow } from '../support/parse';
import { filterShape, MAX_BATCH, messageId } from './filter';
import type { Finder, Search } from './finder';
import type { ActionName, ActionTarget, MessageFilter } from './message-contract';

interface Rule {
  /** The states that the action can change. */
  readonly states: readonly MessageState[];
  /** The states that a filter means when it names none. */
  readonly usual?: readonly MessageState[];
  /** Whether the action removes messages from their ordering keys, so that the messages behind them move up. */
  readonly removes?: true;
}

const RULES: Record<ActionName, Rule> = {
  retry: { states: ['Failed', 'Cancelled'], usual: ['Failed'] },
  cancel: { states: ['New', 'InProgress', 'Failed'], usual: ['New', 'InProgress'], removes: true },
  runNow: { states: ['New'] },
  delete: { states: ['New', 'Succeeded', 'Failed', 'Cancelled'], removes: true },
};

const targetFilter = optionsObject({ ...filterShape, all: z.boolean().optional() });

export function removes(action: ActionName): boolean {
  return RULES[action].removes === true;
}

export function isFilter(target: ActionTarget): target is MessageFilter {
  return typeof target === 'object' && target !== null && !Array.isArray(target);
}

/** Checks a target, and turns it into a search for those of its messages that the action applies to. */
export function toSearch(action: ActionName, target: ActionTarget): Search {
  const { states, usual = states } = RULES[action];
  const subject = `Cannot ${action === 'runNow' ? 'run now' : action}`;
  const delayed = action === 'runNow' ? { delayed: true } : {};
  if (!isFilter(target)) {
    const ids = [target].flat().map((id) => parseOrThrow(messageId, id, subject, ValidationError));
    return { states, ids: [...new Set(ids)].sort(), ...delayed };
  }
  const { all, state, ...conditions } = parseOrThrow(targetFilter, target, subject, ValidationError);
  if (!all && !state && Object.values(conditions).every((value) => value === undefined)) {
    throw new ValidationError(`${subject}: the filter is empty. To mean every message, pass { all: true }.`);
  }
  const chosen = state?.filter((name) => states.includes(name)) ?? (conditions.blocking ? ['Failed' as const] : usual);
  if (chosen.length === 0) {
    throw new ValidationError(`${subject}: it applies to ${states.join(', ')} messages, not ${state?.join(', ')}.`);
  }
  if (action === 'runNow' && conditions.delayed === false) {
    throw new ValidationError(`${subject}: it applies only to delayed messages.`);
  }
  return { ...conditions, ids: conditions.ids && [...new Set(conditions.ids)].sort(), states: chosen, ...delayed };
}

export async function countTargets(finder: Finder, action: ActionName, search: Search): Promise<number> {
  const { ids, states, blocking } = search;
  if (ids && (ids.length === 0 || ids.length > MAX_BATCH)) {
    let count = 0;
    for (const batch of slices(ids, MAX_BATCH)) {
      count += await countTargets(finder, action, { ...search, ids: batch });
    }
    return count;
  }
  const count = await finder.count(search);
  // A cancel changes a Failed message only if it blocks an ordering key, so the other Failed messages are not counted.
  const includesNonBlocking = action === 'cancel' && states.includes('Failed') && !blocking;
  return includesNonBlocking ? count - (await finder.count({ ...search, states: ['Failed'], blocking: false })) : count;
}

/**
 * Counts the messages that a filter for New ones misses because a worker holds them. A prefetched message has not
 * started, but is InProgress like a running one.
 */
export async function countHeld(finder: Finder, search: Search): Promise<number> {
  const { ids, states, delayed } = search;
  if (ids || delayed || !states.includes('New') || states.includes('InProgress')) return 0;
  return finder.count({ ...search, states: ['InProgress'] });
}

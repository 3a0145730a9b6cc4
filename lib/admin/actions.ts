import { z } from 'zod';
import { ValidationError } from '../core/errors';
import type { MessageState } from '../core/message';
import { callback, integer, optionsObject, parseOrThrow } from '../core/parse';
import type { AdminReads, AdminStore, Selection } from '../storage/admin-store';
import { CANCEL_SIGNAL, type Signal } from '../storage/store';
import { filterShape, messageId } from './filter';
import type { ActionOptions, ActionResult } from './message-contract';

interface Rule {
  /** The states that the action can change. */
  readonly states: readonly MessageState[];
  /** The states that a filter means when it names none. */
  readonly usual?: readonly MessageState[];
}

const RULES = {
  retry: { states: ['Failed', 'Cancelled'], usual: ['Failed'] },
  cancel: { states: ['New', 'InProgress', 'Failed'], usual: ['New', 'InProgress'] },
  runNow: { states: ['New'] },
  delete: { states: ['New', 'Succeeded', 'Failed', 'Cancelled'] },
} satisfies Record<string, Rule>;

export type Action = keyof typeof RULES;

const MAX_BATCH = 1000;
const targetFilter = optionsObject({ ...filterShape, all: z.boolean().optional() });
const actionOptions = optionsObject({
  batchSize: integer(1, MAX_BATCH).default(MAX_BATCH),
  onProgress: callback<NonNullable<ActionOptions['onProgress']>>().optional(),
  signal: z.instanceof(AbortSignal).optional(),
  dryRun: z.boolean().default(false),
});

/** Applies an action batch by batch, each in a transaction of its own, oldest message first. */
export async function runAction(
  { reads, writes }: AdminStore,
  announce: (signals: Iterable<Signal>) => void,
  action: Action,
  target: unknown,
  options: unknown,
): Promise<ActionResult> {
  const selection = toSelection(action, target);
  const parsed = parseOrThrow(actionOptions, options, `Bad options of ${action}`, ValidationError);
  const { batchSize, onProgress, signal, dryRun } = parsed;
  let result: ActionResult = { matched: 0, changed: 0, requested: 0, skipped: 0 };
  if (dryRun) return { ...result, matched: await countTargets(reads, action, selection) };

  const total = onProgress ? (selection.ids?.length ?? (await reads.count(selection))) : 0;
  for await (const ids of batches(reads, selection, batchSize)) {
    signal?.throwIfAborted();
    const touched = await writes[action](ids, selection.states);
    announce(new Set(touched.map(({ stream, requested }) => (requested ? CANCEL_SIGNAL : stream))));
    const requested = touched.filter((message) => message.requested).length;
    result = {
      matched: result.matched + ids.length,
      changed: result.changed + touched.length - requested,
      requested: result.requested + requested,
      skipped: result.skipped + ids.length - touched.length,
    };
    onProgress?.({ ...result, total: Math.max(total, result.matched) });
  }
  return result;
}

function toSelection(action: Action, target: unknown): Selection {
  const { states, usual = states }: Rule = RULES[action];
  const subject = `Cannot ${action === 'runNow' ? 'run now' : action}`;
  const delayed = action === 'runNow' ? { delayed: true } : {};
  if (typeof target !== 'object' || target === null || Array.isArray(target)) {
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
  return { ...conditions, states: chosen, ...delayed };
}

async function countTargets(reads: AdminReads, action: Action, selection: Selection): Promise<number> {
  const { ids, states, blocking } = selection;
  if (ids && (ids.length === 0 || ids.length > MAX_BATCH)) {
    let count = 0;
    for await (const batch of batches(reads, selection, MAX_BATCH)) {
      count += await countTargets(reads, action, { ...selection, ids: batch });
    }
    return count;
  }
  const count = await reads.count(selection);
  // Of Failed messages, a cancel changes only those that block a key.
  const hasBystanders = action === 'cancel' && states.includes('Failed') && !blocking;
  return hasBystanders ? count - (await reads.count({ ...selection, states: ['Failed'], blocking: false })) : count;
}

async function* batches(reads: AdminReads, selection: Selection, size: number): AsyncGenerator<readonly string[]> {
  if (selection.ids) {
    for (let start = 0; start < selection.ids.length; start += size) yield selection.ids.slice(start, start + size);
    return;
  }
  // Ending at the newest match of the moment keeps live traffic from feeding the action for ever.
  const [idAtMost] = await reads.ids(selection, { order: 'newest', limit: 1 });
  for (let idAbove: string | undefined; idAbove !== idAtMost;) {
    const ids = await reads.ids({ ...selection, idAbove, idAtMost }, { order: 'oldest', limit: size });
    if (ids.length === 0) return;
    yield ids;
    idAbove = ids.at(-1);
  }
}

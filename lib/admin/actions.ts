import { z } from 'zod';
import { ValidationError } from '../contracts/errors';
import type { SkipCode } from '../contracts/workflows';
import type { Notification } from '../storage/notifications';
import type { RemovalOrder } from '../storage/removal-order';
import { callback, integer, optionsObject, parseOrThrow } from '../support/parse';
import { actionCursor, batches } from './batches';
import type { AdminExtension } from './extension';
import { MAX_BATCH } from './filter';
import { Finder, type Search } from './finder';
import type {
  ActionName,
  ActionOptions,
  ActionPlan,
  ActionResult,
  ActionTarget,
  MessageFilter,
} from './message-contract';
import { addReasons } from './skip-reasons';
import type { AdminStore } from './store/index';
import { notificationsOf, type Touched } from './store/rows';
import { countHeld, countTargets, isFilter, removes, toSearch } from './targets';

const actionName = z.enum(['retry', 'cancel', 'runNow', 'delete']);
const actionOptions = optionsObject({
  batchSize: integer(1, MAX_BATCH).default(MAX_BATCH),
  onProgress: callback<NonNullable<ActionOptions['onProgress']>>().optional(),
  signal: z.instanceof(AbortSignal).optional(),
  dryRun: z.boolean().default(false),
  maxBatches: integer(1, Number.MAX_SAFE_INTEGER).optional(),
  cursor: actionCursor.optional(),
});

/** The services that `runAction`, `planAction` and `erase` use. */
export interface ActionParts {
  readonly store: AdminStore;
  readonly announce: (notifications: Iterable<Notification>) => void;
  readonly removalOrder: RemovalOrder;
  readonly extensions: readonly AdminExtension[];
}

/** Applies an action batch by batch, each in a transaction of its own. */
export async function runAction(
  parts: ActionParts,
  action: ActionName,
  target: ActionTarget,
  options: unknown,
): Promise<ActionResult> {
  const finder = new Finder(parts.store.reads);
  const search = toSearch(action, target);
  const parsed = parseOrThrow(actionOptions, options, `Bad options of ${action}`, ValidationError);
  const { batchSize, onProgress, signal, dryRun, maxBatches, cursor } = parsed;
  const isInParts = maxBatches !== undefined || cursor !== undefined;
  if (isInParts && search.ids) {
    throw new ValidationError(
      `Bad options of ${action}: maxBatches and cursor work only with a filter that has no ids.`,
    );
  }
  let result: ActionResult = { matched: 0, changed: 0, requested: 0, skipped: 0 };
  if (dryRun) return { ...result, matched: await countTargets(finder, action, search) };

  const total = onProgress ? (search.ids?.length ?? (await finder.count(search))) : 0;
  const order = removes(action) ? parts.removalOrder : undefined;
  let batchCount = 0;
  for await (const { ids, nextCursor } of batches(finder, search, { batchSize, maxBatches, cursor, order })) {
    signal?.throwIfAborted();
    // A write tests only a message's state. So if a filter lists ids, the finder first drops those that do not meet the
    // filter's other conditions.
    const isUntested = isFilter(target) && search.ids;
    const chosen = isUntested ? await finder.ids({ ...search, ids }, { order: 'oldest', limit: ids.length }) : ids;
    const { touched, skipped } = await write(parts, action, chosen, search);
    const reasons = addReasons(result.reasons ?? [], skipped);
    parts.announce(notificationsOf(touched));
    const requested = touched.filter((message) => message.requested).length;
    result = {
      matched: result.matched + ids.length,
      changed: result.changed + touched.length - requested,
      requested: result.requested + requested,
      skipped: result.skipped + ids.length - touched.length,
      ...(reasons.length > 0 && { reasons }),
    };
    onProgress?.({ ...result, total: Math.max(total, result.matched) });
    if (++batchCount === maxBatches && nextCursor) return { ...result, nextCursor };
  }
  const held = isInParts ? 0 : await countHeld(finder, search);
  return held === 0 ? result : { ...result, matched: result.matched + held, skipped: result.skipped + held, held };
}

/**
 * Applies the action to one batch. `skipped` holds only the messages that a feature has refused, each with its reason.
 */
async function write(
  { store: { writes }, extensions }: ActionParts,
  action: ActionName,
  ids: readonly string[],
  { states }: Search,
): Promise<{ touched: Touched[]; skipped: ReadonlyMap<string, SkipCode> }> {
  const skipped = new Map<string, SkipCode>();
  if (ids.length === 0) return { touched: [], skipped };
  if (action !== 'retry') return { touched: await writes[action](ids, states), skipped };
  const touched = await writes.retry(ids, states, async (connection, locked) => {
    // The transaction may be run more than once, so forget what an earlier run has skipped.
    skipped.clear();
    for (const extension of extensions) {
      const remaining = locked.filter((id) => !skipped.has(id));
      for (const [id, code] of (await extension.reviewRetry?.(connection, remaining)) ?? []) skipped.set(id, code);
    }
    return skipped;
  });
  return { touched, skipped };
}

/**
 * Counts what an action would apply to, and narrows the filter so that it leaves out messages that come to match later.
 */
export async function planAction(
  { store: { reads }, removalOrder }: ActionParts,
  action: ActionName,
  filter: MessageFilter & { all?: boolean },
): Promise<ActionPlan> {
  parseOrThrow(actionName, action, 'The action to plan', ValidationError);
  if (!isFilter(filter)) throw new ValidationError('Cannot plan: it takes a filter, such as { ids }.');
  const finder = new Finder(reads);
  const { states, delayed, ...asked } = toSearch(action, filter);
  // The filter is bounded by the present time. For finished messages the bound is on the finish, because a message can
  // fail long after it was created, and fail again after a retry.
  const bound = states.includes('New') || states.includes('InProgress') ? 'createdBefore' : 'finishedBefore';
  const before = Math.min(asked[bound] ?? Infinity, Math.floor(await reads.now()) + 1);
  const { all: _all, ...given } = filter;
  const bounded: MessageFilter = { ...given, state: states, delayed, [bound]: new Date(before).toISOString() };
  const search = toSearch(action, bounded);
  const held = await countHeld(finder, search);
  // A bound on time is not exact: an older message can come to match too, as when a worker claims it. So the target
  // lists the ids whenever they fit into one filter.
  const ids = await finder.ids(search, { order: 'oldest', limit: MAX_BATCH + 1 });
  const inOrder = async (): Promise<string[]> => (removes(action) ? removalOrder.sort(ids) : ids);
  const target = ids.length > MAX_BATCH ? bounded : { ...bounded, ids: await inOrder() };
  return { count: await countTargets(finder, action, toSearch(action, target)), held, target };
}

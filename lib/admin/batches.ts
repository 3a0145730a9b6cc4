import { z } from 'zod';
import type { RemovalOrder } from '../storage/removal-order';
import { slices } from '../support/batch-queue';
import { toMessageId } from '../support/fields';
import type { Finder, Search } from './finder';

/** The last message that an action has tried. It has a position while the action is among the parked messages. */
export interface Cursor {
  readonly id: string;
  readonly position?: number;
}

/** The messages of one transaction. */
export interface Batch {
  readonly ids: readonly string[];
  /** Where a later call would go on. Absent if nothing follows. */
  readonly nextCursor?: string;
}

export interface Batching {
  readonly batchSize: number;
  readonly maxBatches?: number;
  readonly cursor?: Cursor;
  /** Given for an action that takes messages out of their ordering keys. */
  readonly order?: RemovalOrder;
}

export const actionCursor = z.string().transform((text, context): Cursor => {
  const [, given, position] = /^([\da-f-]{36})(?:\.(\d{1,16}))?$/.exec(text) ?? [];
  const id = toMessageId(given);
  if (id === undefined) context.addIssue('must be the nextCursor of an earlier call');
  return id === undefined ? z.NEVER : { id, position: position === undefined ? undefined : Number(position) };
});

/** Divides the messages of a search into batches, oldest first. With an `order`, the parked messages come before all. */
export async function* batches(finder: Finder, search: Search, batching: Batching): AsyncGenerator<Batch> {
  const { batchSize, maxBatches, cursor, order } = batching;
  if (search.ids) {
    const sorted = order && search.ids.length > batchSize ? await order.sort(search.ids) : search.ids;
    for (const ids of slices(sorted, batchSize)) yield { ids };
    return;
  }
  // Ending at the newest match of the moment keeps live traffic from feeding the action for ever.
  const [idAtMost] = await finder.ids(search, { order: 'newest', limit: 1 });
  if (idAtMost === undefined) return;
  let rest: Search = { ...search, idAtMost };
  const { id, position } = cursor ?? {};
  let idAbove = position === undefined ? id : undefined;

  // Only a finished message has an error to hash.
  if (order && search.errorHash === undefined) {
    const after = position === undefined ? undefined : { id: id!, position };
    for await (const parked of idAbove ? [] : order.parked(rest, batchSize, after, maxBatches)) {
      const last = parked.at(-1)!;
      yield { ids: parked.map((message) => message.id), nextCursor: `${last.id}.${last.position}` };
    }
    if (search.parked) return;
    rest = { ...rest, parked: false };
  }

  for (;;) {
    const ids = await finder.ids({ ...rest, idAbove }, { order: 'oldest', limit: batchSize });
    if (ids.length === 0) return;
    idAbove = ids.at(-1);
    if (idAbove === idAtMost) return yield { ids };
    yield { ids, nextCursor: idAbove };
  }
}

import { z } from 'zod';
import type { RemovalOrder } from '../storage/removal-order';
import { slices } from '../support/batch-queue';
import { toMessageId } from '../support/fields';
import type { Finder, Search } from './finder';

/** The last message that an action has tried. `position` is set while the action is working through parked messages. */
export interface Cursor {
  readonly id: string;
  readonly position?: number;
}

/** The messages of one transaction. */
export interface Batch {
  readonly ids: readonly string[];
  /** The cursor with which a later call would continue after this batch. Absent if nothing follows. */
  readonly nextCursor?: string;
}

export interface Batching {
  readonly batchSize: number;
  readonly maxBatches?: number;
  readonly cursor?: Cursor;
  /** Set for an action that removes messages from their ordering keys, which must take each key from its back. */
  readonly order?: RemovalOrder;
}

export const actionCursor = z.string().transform((text, context): Cursor => {
  const [, given, position] = /^([\da-f-]{36})(?:\.(\d{1,16}))?$/.exec(text) ?? [];
  const id = toMessageId(given);
  if (id === undefined) context.addIssue('must be the nextCursor of an earlier call');
  return id === undefined ? z.NEVER : { id, position: position === undefined ? undefined : Number(position) };
});

/** Divides the messages of a search into batches, oldest first. With an `order`, all parked messages come first. */
export async function* batches(finder: Finder, search: Search, batching: Batching): AsyncGenerator<Batch> {
  const { batchSize, maxBatches, cursor, order } = batching;
  if (search.ids) {
    const sorted = order && search.ids.length > batchSize ? await order.sort(search.ids) : search.ids;
    for (const ids of slices(sorted, batchSize)) yield { ids };
    return;
  }
  // The action stops at the newest message that matches now. Otherwise live traffic could keep it going for ever.
  const [idAtMost] = await finder.ids(search, { order: 'newest', limit: 1 });
  if (idAtMost === undefined) return;
  let rest: Search = { ...search, idAtMost };
  const { id, position } = cursor ?? {};
  let idAbove = position === undefined ? id : undefined;

  // A search by `errorHash` matches only finished messages, so it has no parked messages to take first.
  if (order && search.errorHash === undefined) {
    const after = position === undefined ? undefined : { id: id!, position };
    // A cursor with no position lies beyond the parked messages, which an earlier call has dealt with.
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
    if (idAbove === idAtMost) {
      yield { ids };
      return;
    }
    yield { ids, nextCursor: idAbove };
  }
}

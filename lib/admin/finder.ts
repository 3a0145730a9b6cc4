import type { Selection } from '../storage/selection-fields';
import { exactHash, similarHash } from './error-text';
import type { AdminReads } from './store/reads';
import type { FinalErrorRow, MessageRow, Slice } from './store/rows';

/** A selection that may name an error by its hash. */
export type Search = Selection & { readonly errorHash?: string };

const PAGE = 2000;

/**
 * Finds the messages of a search. The database tests every condition but `errorHash`. That is tested here, on pages of
 * final errors, because the hash is of a masked text and SQL Server could not do the masking.
 */
export class Finder {
  constructor(private readonly reads: AdminReads) {}

  async ids(search: Search, slice: Slice): Promise<string[]> {
    if (search.errorHash === undefined) return this.reads.ids(search, slice);
    const ids: string[] = [];
    for await (const { id } of this.errors(search, slice.order)) {
      ids.push(id);
      if (ids.length === slice.limit) break;
    }
    return ids;
  }

  async messages(search: Search, slice: Slice, withContent: boolean): Promise<MessageRow[]> {
    const ids = search.errorHash === undefined ? search.ids : await this.ids(search, slice);
    return this.reads.messages({ ...search, ids }, slice, withContent);
  }

  async count(search: Search): Promise<number> {
    if (search.errorHash === undefined) return this.reads.count(search);
    const rows = this.errors(search, 'oldest');
    let count = 0;
    while (!(await rows.next()).done) count++;
    return count;
  }

  /** Yields the final error of each matching message, and reads a page at a time. */
  async *errors({ errorHash, ...selection }: Search, order: Slice['order']): AsyncGenerator<FinalErrorRow> {
    const states = selection.states.filter((state) => state === 'Failed' || state === 'Cancelled');
    for (let page = { ...selection, states }; states.length > 0;) {
      const rows = await this.reads.finalErrors(page, { order, limit: PAGE });
      yield* rows.filter((row) => !errorHash || similarHash(row) === errorHash || exactHash(row) === errorHash);
      if (rows.length < PAGE) return;
      page = { ...page, [order === 'newest' ? 'idBelow' : 'idAbove']: rows.at(-1)!.id };
    }
  }
}

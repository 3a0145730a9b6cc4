import { CONTENDED_AFTER_MS, type ClaimRequest } from '../../storage/records';
import { compare } from '../../support/text';
import { list, literal, NOW, text, unionOf, type MysqlSql } from './sql';

// A lane is the rows of one stream, type and priority. It is one range of the index pending_claim, in the order in
// which the rows should run. The index holds `urgency`, which is the priority negated, so that the highest comes first.

export const CLAIMABLE = `t.parked = 0 AND t.available_at <= ${NOW} AND (t.token IS NULL OR t.lease_until <= ${NOW})`;

/**
 * The most priorities that a stream remembers. For any further priority, a search has to read past the rows that are
 * not due.
 */
const MAX_PRIORITIES = 32;

/**
 * With more types than this, most of them probably have nothing due. So the first search reads all types in one query,
 * and each type gets a query of its own only if that finds `FEW_ROWS` rows.
 */
const FEW_TYPES = 4;
const FEW_ROWS = 200;

export interface DueRow {
  readonly id: string;
  readonly type: string;
  readonly urgency: number;
  /** The due time as the server's text, which sorts in the same order as the index. */
  readonly dueAt: string;
  readonly isDue: number;
  /**
   * Whether the message has a `key` and has been due for long. If such a row is locked, the claim reports it as
   * contended.
   */
  readonly isOverdue: number;
}

/**
 * Finds the due rows of a stream, and locks none. The class remembers the priorities in use, so that a search can read
 * each priority's range only up to the present, and never reads the delayed rows behind that.
 */
export class Lanes {
  private readonly urgencies = new Set([0]);

  constructor(
    private readonly sql: MysqlSql,
    private readonly stream: string,
  ) {}

  /**
   * The first statement of a search. The caller may send it along with others, and pass its rows to {@link find} as
   * `seen`.
   */
  firstSearch(types: ClaimRequest['types'], depth: (limit: number) => number): string {
    if (types.length > FEW_TYPES)
      return this.range(
        types.map(({ name }) => name),
        FEW_ROWS,
      );
    return this.eachType(types, depth);
  }

  /**
   * Finds the first due rows of each type, to the given depth or more, in the order in which they should run. A row
   * that is not due reveals a new priority, and the search is then repeated with that priority known.
   */
  async find(
    types: ClaimRequest['types'],
    depth: (limit: number) => number,
    read: (statement: string) => Promise<DueRow[]>,
    seen?: DueRow[],
  ): Promise<DueRow[]> {
    for (let rows = seen; ; rows = undefined) {
      rows ??= await read(this.firstSearch(types, depth));
      if (types.length > FEW_TYPES && rows.length === FEW_ROWS) rows = await read(this.eachType(types, depth));
      const early = rows.filter(({ isDue }) => !isDue);
      if (early.length === 0) return rows.sort(inOrder);
      for (const { urgency } of early) if (this.urgencies.size < MAX_PRIORITIES) this.urgencies.add(urgency);
    }
  }

  private eachType(types: ClaimRequest['types'], depth: (limit: number) => number): string {
    return unionOf(types.map(({ name, limit }) => this.range([name], depth(limit))));
  }

  /**
   * A query for the due rows of these types. It gives a row that is not due only if that row's priority is not yet
   * known.
   */
  private range(types: readonly string[], limit: number): string {
    const known = `(${[...this.urgencies].join(', ')})`;
    const isDue = `t.available_at <= ${NOW}`;
    const unknown = `t.urgency NOT IN ${known}${this.urgencies.size < MAX_PRIORITIES ? '' : ` AND ${isDue}`}`;
    return `SELECT t.id, t.type, t.urgency, t.available_at AS dueAt, ${isDue} AS isDue,
        t.key_id IS NOT NULL AND t.available_at <= ${literal('fromNow', -CONTENDED_AFTER_MS)} AS isOverdue
      FROM ${this.sql.scan('pending', 't')} FORCE INDEX (pending_claim)
      WHERE t.stream = ${text(this.stream)} AND t.type IN ${list(types)} AND t.parked = 0
        AND ((t.urgency IN ${known} AND ${isDue}) OR (${unknown})) AND (t.token IS NULL OR t.lease_until <= ${NOW})
      ${types.length > 1 ? '' : 'ORDER BY t.urgency, t.available_at, t.id'} LIMIT ${limit}`;
  }
}

/** Sorts rows as they should run: by priority, then due time, then id. */
export function inOrder(a: Pick<DueRow, 'id' | 'urgency' | 'dueAt'>, b: typeof a): number {
  if (a.urgency !== b.urgency) return a.urgency - b.urgency;
  if (a.dueAt !== b.dueAt) return a.dueAt < b.dueAt ? -1 : 1;
  return compare(a.id, b.id);
}

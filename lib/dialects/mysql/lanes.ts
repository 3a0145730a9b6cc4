import { CONTENDED_AFTER_MS, type ClaimRequest } from '../../storage/records';
import { list, literal, NOW, text, unionOf, type MysqlSql } from './sql';

// A lane is the rows of one stream, type and priority: one range of pending_claim, in the order they should run.

export const CLAIMABLE = `t.parked = 0 AND t.available_at <= ${NOW} AND (t.token IS NULL OR t.lease_until <= ${NOW})`;

/** Past this many priorities, a search walks over the rows of the others that are not due. */
const MAX_PRIORITIES = 32;

/** Of more types than this, most may have nothing due, which one range of the index shows. */
const FEW_TYPES = 4;
const FEW_ROWS = 200;

export interface DueRow {
  readonly id: string;
  readonly type: string;
  readonly urgency: number;
  /** As the server writes it, which sorts as the index does. */
  readonly dueAt: string;
  readonly isDue: number;
  /** Whether it has a key, and has been due for long. */
  readonly isOverdue: number;
}

/** Finds the due rows of a stream, and locks none. It learns the priorities in use, and reads each only up to now. */
export class Lanes {
  private readonly urgencies = new Set([0]);

  constructor(
    private readonly sql: MysqlSql,
    private readonly stream: string,
  ) {}

  /** The statement to begin with. Its rows go to {@sender find}. */
  firstLook(types: ClaimRequest['types'], depth: (limit: number) => number): string {
    if (types.length > FEW_TYPES)
      return this.range(
        types.map(({ name }) => name),
        FEW_ROWS,
      );
    return this.eachType(types, depth);
  }

  /** The first due rows of each type, to the given depth or more, in the order they should run. */
  async find(
    types: ClaimRequest['types'],
    depth: (limit: number) => number,
    read: (statement: string) => Promise<DueRow[]>,
    seen?: DueRow[],
  ): Promise<DueRow[]> {
    for (let rows = seen; ; rows = undefined) {
      rows ??= await read(this.firstLook(types, depth));
      if (types.length > FEW_TYPES && rows.length === FEW_ROWS) rows = await read(this.eachType(types, depth));
      const early = rows.filter(({ isDue }) => !isDue);
      if (early.length === 0) return rows.sort(inOrder);
      for (const { urgency } of early) if (this.urgencies.size < MAX_PRIORITIES) this.urgencies.add(urgency);
    }
  }

  private eachType(types: ClaimRequest['types'], depth: (limit: number) => number): string {
    return unionOf(types.map(({ name, limit }) => this.range([name], depth(limit))));
  }

  /** A row that is not due comes back only if its priority is new. */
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

export function inOrder(a: Pick<DueRow, 'id' | 'urgency' | 'dueAt'>, b: typeof a): number {
  return a.urgency - b.urgency || (a.dueAt === b.dueAt ? (a.id < b.id ? -1 : 1) : a.dueAt < b.dueAt ? -1 : 1);
}

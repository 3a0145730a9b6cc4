import type { Connection, Lock } from '../../storage/connection';
import { unclaimed } from '../../storage/locks';
import type { NewMessage } from '../../storage/records';
import type { Columns, Sql } from '../../storage/sql';
import { keyOf } from '../../storage/tables';
import type { Write } from '../../storage/writes';
import { MssqlConnection, type Context } from './connection';
import type { Query } from './database';
import { enqueueSql } from './enqueue';
import { fitOneBatch, text, type Fragment } from './rows';
import { BINARY } from './sql';
import { lockSql } from './writes';

/** Where batches run: each in a transaction of its own, or several in one. */
export interface Batches {
  readonly query: Query;
  transaction<T>(work: (query: Query) => Promise<T>): Promise<T>;
}

class NeedsOpenTransaction extends Error {}

/**
 * SQL Server cannot end the transaction of a process that has frozen, so this tries not to hold one open between round
 * trips. It drafts the work, and commits it in one batch. Only if the rows have changed meanwhile, or one batch cannot
 * hold it all, does the work run again in an open transaction.
 */
export async function transact<T>(context: Context, batches: Batches, work: (c: Connection) => Promise<T>): Promise<T> {
  try {
    const draft = new Draft(context, new MssqlConnection(context, batches.query));
    const result = await work(draft);
    if (await draft.commit()) return result;
  } catch (error) {
    if (!(error instanceof NeedsOpenTransaction)) throw error;
  }
  return batches.transaction((query) => work(new MssqlConnection(context, query)));
}

/** Lets go of each lock at once, and keeps its writes for the commit, which locks the rows again and compares them. */
class Draft extends MssqlConnection {
  private readonly checks: Fragment[] = [];
  private readonly writes: Fragment[] = [];
  private hasEnqueued = false;

  constructor(
    context: Context,
    private readonly direct: MssqlConnection,
  ) {
    super(context, () => Promise.reject(new NeedsOpenTransaction()));
  }

  override select<Found>(build: Parameters<MssqlConnection['select']>[0]): Promise<Found[]> {
    return this.direct.select(build);
  }

  override async lock<Found>(build: (sql: Sql) => Lock): Promise<Found[]> {
    const rows = await this.direct.lock<{ lockedKey: string; digest: number }>((sql) => {
      const { columns, ...lock } = build(sql);
      return { ...lock, columns: { ...columns, lockedKey: `t.${keyOf(lock.table)}`, digest: digestOf(columns) } };
    });
    if (rows.length > 0) {
      const sql = this.newSql(`c${this.checks.length}`);
      const lock = { ...build(sql), rows: rows.map(({ lockedKey }) => lockedKey) };
      const { statement, locked } = lockSql(sql, lock, this.waitHints);
      const expected = sql.value(
        'integer',
        rows.reduce((sum, { digest }) => sum + digest, 0),
      );
      const check = `IF NOT EXISTS (SELECT 1 FROM (SELECT ${digestOf(lock.columns)} AS digest ${locked}) d
        HAVING COUNT(*) = ${sql.value('integer', rows.length)} AND SUM(CAST(digest AS bigint)) = ${expected}) SET @stale = 1;`;
      this.checks.push({ sql: `${statement}\n${check}`, parameters: sql.parameters });
    }
    return rows.map(({ lockedKey, digest, ...row }) => row as Found);
  }

  override async lockUnclaimed<Found>(id: string, columns: Columns): Promise<Found | undefined> {
    if (!(await this.direct.lockUnclaimed(id, columns))) return undefined;
    return (await this.lock<Found>(() => unclaimed(id, columns)))[0];
  }

  override async write(writes: readonly Write[]): Promise<void> {
    this.writes.push(...this.writeSql(writes, `w${this.writes.length}_`));
  }

  /** What becomes of a message with a key is not known until it is written. */
  override async enqueue(batch: readonly NewMessage[]): Promise<[]> {
    const isPlain = batch.every(({ key, orderingKey }) => key === null && orderingKey === null);
    if (this.hasEnqueued || !isPlain) throw new NeedsOpenTransaction();
    this.hasEnqueued = true;
    this.writes.push(enqueueSql(this.context.db.schema, batch));
    return [];
  }

  /** Resolves with whether the work is done. If not, nothing has been written. */
  async commit(): Promise<boolean> {
    if (this.writes.length === 0) return true;
    const writes = [text('IF @stale = 0 BEGIN'), ...this.writes, text('END; SELECT @stale AS stale;')];
    const batch = [text('DECLARE @stale bit = 0;'), ...this.checks, ...writes];
    return fitOneBatch(batch) && !(await this.direct.send<{ stale: boolean }>(batch))[0]!.stale;
  }
}

/** An int that stands for what was read of a row. CHECKSUM would miss too many changes, and CAST keeps 6 digits of an instant. */
function digestOf(columns: Columns): string {
  const texts = Object.values(columns).map((column) => `CONVERT(nvarchar(255), ${column}, 2) ${BINARY}, N'|'`);
  return `CAST(SUBSTRING(HASHBYTES('SHA2_256', CONCAT(${texts.join(', ')})), 1, 4) AS int)`;
}

// SQL Server cannot end the transaction of a process that has frozen, so that process would keep its locks for ever.
// Our own transactions therefore try to hold no lock between round trips. The work first runs optimistically: it reads
// rows and remembers a digest of them, and its writes are only collected. One batch then locks the same rows, compares
// the digests, and applies the writes.
//
// The invariant is that the writes are applied only while every row that the work has locked is as the work read it.
//
// For example, an operator cancels a waiting message, and a worker claims it between the read and the final batch. The
// row no longer matches, so the batch writes nothing. The work runs again in an ordinary transaction, finds the message
// running, and leaves a cancel request.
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

/** Ends the optimistic run of work that needs the result of one of its writes. */
class NeedsOpenTransaction extends Error {}

/**
 * Runs `work` optimistically. Only if the rows have changed meanwhile, or if one batch cannot hold all the writes, does
 * the work run again in an ordinary transaction.
 */
export async function transact<T>(context: Context, batches: Batches, work: (c: Connection) => Promise<T>): Promise<T> {
  try {
    const optimistic = new OptimisticTransaction(context, new MssqlConnection(context, batches.query));
    const result = await work(optimistic);
    if (await optimistic.commit()) return result;
  } catch (error) {
    if (!(error instanceof NeedsOpenTransaction)) throw error;
  }
  return batches.transaction((query) => work(new MssqlConnection(context, query)));
}

/** A connection that releases each lock at once, and collects its writes for {@link commit}. */
class OptimisticTransaction extends MssqlConnection {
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

  /** Only plain messages can be collected. What becomes of a message with a key is not known until it is written. */
  override async enqueue(batch: readonly NewMessage[]): Promise<[]> {
    const isPlain = batch.every(({ key, orderingKey }) => key === null && orderingKey === null);
    if (this.hasEnqueued || !isPlain) throw new NeedsOpenTransaction();
    this.hasEnqueued = true;
    this.writes.push(enqueueSql(this.context.db.schema, batch));
    return [];
  }

  /**
   * Checks the rows and applies the writes, in one batch. Resolves with false if nothing was written, and the work must
   * run again.
   */
  async commit(): Promise<boolean> {
    if (this.writes.length === 0) return true;
    const writes = [text('IF @stale = 0 BEGIN'), ...this.writes, text('END; SELECT @stale AS stale;')];
    const batch = [text('DECLARE @stale bit = 0;'), ...this.checks, ...writes];
    return fitOneBatch(batch) && !(await this.direct.send<{ stale: boolean }>(batch))[0]!.stale;
  }
}

/**
 * An int that is a digest of what was read of a row. CHECKSUM would miss too many changes. CONVERT is used because CAST
 * would keep only 6 digits of an instant in milliseconds.
 */
function digestOf(columns: Columns): string {
  const texts = Object.values(columns).map((column) => `CONVERT(nvarchar(255), ${column}, 2) ${BINARY}, N'|'`);
  return `CAST(SUBSTRING(HASHBYTES('SHA2_256', CONCAT(${texts.join(', ')})), 1, 4) AS int)`;
}

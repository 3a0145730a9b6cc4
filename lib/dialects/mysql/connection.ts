import type { Connection, Connections, Lock, NewDelivery, Written } from '../../storage/connection';
import { unclaimed } from '../../storage/locks';
import type { ClaimRef, NewMessage } from '../../storage/records';
import type { Columns, Sql } from '../../storage/sql';
import { keyOf, type Table } from '../../storage/tables';
import type { Row, Write } from '../../storage/writes';
import { acknowledge } from './acknowledge';
import type { Database } from './database';
import { deliver, enqueue, reserveKeys, writeEach } from './enqueue';
import { lockRows } from './locks';
import type { Source } from './source';
import { fromStandard, text, type MysqlSql } from './sql';
import { query, type MysqlTransaction } from './transaction';
import { writeAll, writeSql } from './writes';

export function connectionsOf(db: Database, source: Source): Connections {
  const autocommit = new MysqlConnection(db, source);
  return {
    in: (session) => (session === 'autocommit' ? autocommit : new MysqlConnection(db, db.inCaller(session))),
    transaction: (work) => db.transaction((transaction) => work(new MysqlConnection(db, transaction)), source),
  };
}

class MysqlConnection implements Connection {
  /** This must not exceed `POSITIONS_PER_NUDGE`, since a batch takes all its positions from one nudge. */
  readonly batchSize = 1000;
  private readonly sql: MysqlSql;

  constructor(
    private readonly db: Database,
    /** A transaction, or where to get one for each operation. */
    private readonly scope: MysqlTransaction | Source,
  ) {
    this.sql = db.sql;
  }

  async select<Found>(build: (sql: Sql) => string): Promise<Found[]> {
    const { db, scope } = this;
    const statements = [fromStandard(build(this.sql))];
    return (await ('send' in scope ? scope.send(statements) : db.read(statements, scope)))[0]!.rows as Found[];
  }

  async selectLatest<Found>(build: (sql: Sql) => string): Promise<Found[] | undefined> {
    const { db, scope } = this;
    if (!('send' in scope && scope.isCallers)) return undefined;
    return (await db.readLatest([fromStandard(build(this.sql))]))[0]!.rows as Found[];
  }

  lock<Found>(build: (sql: Sql) => Lock): Promise<Found[]> {
    return this.atomically((transaction) => lockRows(transaction, this.sql, build(this.sql)));
  }

  /**
   * Above READ COMMITTED, the server keeps its lock on a row that does not match. So the row is first read with no
   * lock.
   */
  lockUnclaimed<Found>(id: string, columns: Columns): Promise<Found | undefined> {
    return this.atomically(async (transaction) => {
      if (!(await this.isUnclaimed(transaction, id))) return undefined;
      return (await lockRows<Found>(transaction, this.sql, unclaimed(id, columns)))[0];
    });
  }

  write(writes: readonly Write[]): Promise<void> {
    return this.atomically((transaction) => writeAll(transaction, this.sql, writes));
  }

  /**
   * The upsert locks an existing row for writing. With a shared lock, two callers that go on to update it would
   * deadlock.
   */
  insertIfAbsent(table: Table, row: Row): Promise<boolean> {
    const insert = writeSql(this.sql, { action: 'insert', table, rows: [row] })[0]!;
    const key = keyOf(table);
    return this.atomically(async (transaction) => {
      // A variable tells whether the row is new. The count of affected rows cannot, because the driver asks the server
      // to count the rows that were found.
      const [, , read] = await transaction.send([
        'SET @outbox_is_new = 1',
        `${insert} ON DUPLICATE KEY UPDATE ${key} = IF(@outbox_is_new := 0, ${key}, ${key})`,
        'SELECT @outbox_is_new AS isNew',
      ]);
      return (read!.rows[0] as { isNew: number }).isNew === 1;
    });
  }

  enqueue(batch: readonly NewMessage[]): ReturnType<Connection['enqueue']> {
    return this.atomically((transaction) => enqueue(transaction, this.sql, batch));
  }

  writeEach(batch: readonly NewMessage[], areEvents: boolean): Promise<Written[]> {
    return this.atomically((transaction) => writeEach(transaction, this.sql, batch, areEvents));
  }

  reserveKeys(batch: readonly NewMessage[]): Promise<Written[]> {
    return this.atomically((transaction) => reserveKeys(transaction, this.sql, batch));
  }

  deliver(batch: readonly NewDelivery[]): Promise<void> {
    return this.atomically((transaction) => deliver(transaction, this.sql, batch));
  }

  acknowledge(claims: readonly ClaimRef[]): Promise<number[]> {
    return this.atomically((transaction) => acknowledge(transaction, this.sql, claims));
  }

  private atomically<T>(work: (transaction: MysqlTransaction) => Promise<T>): Promise<T> {
    return 'send' in this.scope ? work(this.scope) : this.db.transaction(work, this.scope);
  }

  /**
   * A caller's snapshot may be older than a claim, so another connection is asked. A message that the other connection
   * does not know at all is one that the caller has enqueued itself.
   */
  private async isUnclaimed(transaction: MysqlTransaction, id: string): Promise<boolean> {
    const look = `SELECT (SELECT p.token IS NULL FROM ${this.sql.scan('pending', 'p')} WHERE p.id = ${text(id)}) AS isFree,
      (SELECT COUNT(*) FROM ${this.sql.scan('outcome', 'o')} WHERE o.id = ${text(id)}) AS outcomes`;
    type Seen = { isFree: number | null; outcomes: number };
    if (transaction.isCallers) {
      const { isFree, outcomes } = (await this.db.readLatest([look]))[0]!.rows[0] as Seen;
      if (isFree !== null || outcomes > 0) return Boolean(isFree);
    }
    return Boolean((await query<Seen>(transaction, look))[0]!.isFree);
  }
}

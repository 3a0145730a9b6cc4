import type { Connection, Lock, NewDelivery, Written } from '../../storage/connection';
import { unclaimed } from '../../storage/locks';
import type { ClaimRef, NewMessage } from '../../storage/records';
import { selectList, type Columns, type Sql } from '../../storage/sql';
import { keyOf, type Table } from '../../storage/tables';
import type { Row, Write } from '../../storage/writes';
import { lockName } from '../lock-name';
import { acknowledgeSql } from './acknowledge';
import type { Database, Query } from './database';
import { enqueueSql } from './enqueue';
import { waitForLock } from './locks';
import { readsSnapshots, snapshotsNeeded } from './ordering';
import { deliverSql, reserveKeysSql, writeEachSql } from './routines';
import { fitOneBatch, joined, MAX_TABLE_ROWS, type Fragment } from './rows';
import { LOCK_OR_WAIT, WAIT_IN_CALLER, declareNow } from './sql';
import { MssqlSql } from './syntax';
import { lockSql, writeSql } from './writes';

/** What the connections of one store share. */
export interface Context {
  readonly db: Database;
  /** Whether read-committed snapshot is on. Undefined until the first connection has asked the server. */
  hasSnapshots?: boolean;
}

export class MssqlConnection implements Connection {
  readonly batchSize = MAX_TABLE_ROWS;

  constructor(
    protected readonly context: Context,
    private readonly query: Query,
    /** The table hints with which a statement that changes rows waits for them. */
    protected readonly waitHints = LOCK_OR_WAIT,
  ) {}

  async select<Found>(build: (sql: MssqlSql) => string): Promise<Found[]> {
    await this.hasSnapshots();
    const sql = this.newSql('p');
    return this.send([{ sql: `${build(sql)};`, parameters: sql.parameters }]);
  }

  lock<Found>(build: (sql: Sql) => Lock): Promise<Found[]> {
    return this.select((sql) => {
      const lock = build(sql);
      const { statement, locked } = lockSql(sql, lock, this.waitHints);
      return `${statement} SELECT ${selectList(lock.columns)} ${locked}`;
    });
  }

  /**
   * The first read takes no lock, so a running message is never waited for. If a worker claims the message between that
   * read and the lock, the rollback to the savepoint gives up the lock.
   */
  async lockUnclaimed<Found>(id: string, columns: Columns): Promise<Found | undefined> {
    const [found] = await this.select<Found>((sql) => {
      const { statement, locked } = lockSql(sql, unclaimed(id, columns), LOCK_OR_WAIT);
      return `IF EXISTS (SELECT 1 FROM ${sql.lookup('pending', 't', 'candidates')}
          WHERE t.id = ${sql.value('id', id)} AND t.token IS NULL)
        BEGIN
          SAVE TRANSACTION outbox_cancel;
          ${statement}
          IF @@ROWCOUNT = 0 ROLLBACK TRANSACTION outbox_cancel;
          SELECT ${selectList(columns)} ${locked};
        END`;
    });
    return found;
  }

  async write(writes: readonly Write[]): Promise<void> {
    const batches: Fragment[][] = [[]];
    for (const fragment of this.writeSql(writes, 'w')) {
      if (fitOneBatch([...batches.at(-1)!, fragment])) batches.at(-1)!.push(fragment);
      else batches.push([fragment]);
    }
    for (const batch of batches) await this.send(batch);
  }

  async insertIfAbsent(table: Table, row: Row): Promise<boolean> {
    const sql = this.newSql('p');
    const key = row[keyOf(table)] as string;
    const insert = joined(this.writeSql([{ action: 'insert', table, rows: [row] }], 'w'));
    const text = `DECLARE @status int;
      ${waitForLock('@lock')}
      IF NOT EXISTS (SELECT 1 FROM ${sql.schema}.[${table}] t WITH (READCOMMITTEDLOCK, FORCESEEK)
        WHERE t.${keyOf(table)} = ${sql.value('name', key)})
      BEGIN
        ${insert.sql}
        SELECT 1 AS isNew;
      END;`;
    const parameters = { ...sql.parameters, ...insert.parameters, lock: lockName(this.context.db.schemaName, key) };
    return (await this.send([{ sql: text, parameters }])).length > 0;
  }

  async enqueue(batch: readonly NewMessage[]): ReturnType<Connection['enqueue']> {
    return this.send([enqueueSql(this.context.db.schema, batch)]);
  }

  async writeEach(batch: readonly NewMessage[], areEvents: boolean): Promise<Written[]> {
    return this.send([writeEachSql(this.context.db.schema, batch, areEvents)]);
  }

  reserveKeys(batch: readonly NewMessage[]): Promise<Written[]> {
    return this.send([reserveKeysSql(this.context.db.schema, batch)]);
  }

  async deliver(batch: readonly NewDelivery[]): Promise<void> {
    await this.send([deliverSql(this.context.db.schema, batch)]);
  }

  async acknowledge(claims: readonly ClaimRef[]): Promise<number[]> {
    return (await this.send<{ n: number }>([acknowledgeSql(this.context.db.schema, claims)])).map(({ n }) => n);
  }

  async hasSnapshots(): Promise<boolean> {
    return (this.context.hasSnapshots ??= await readsSnapshots(this.query));
  }

  /** Sends the fragments as one batch, which reads the clock once. */
  send<Found>(fragments: readonly Fragment[]): Promise<Found[]> {
    const { sql, parameters } = joined(fragments);
    return this.query(`${declareNow(this.context.db.schema)}\n${sql}`, parameters);
  }

  async admit(messages: readonly NewMessage[]): Promise<void> {
    if (messages.some(({ orderingKey }) => orderingKey !== null)) {
      // A cached "off" is checked again, since someone may have followed the error's advice meanwhile.
      this.context.hasSnapshots ||= await readsSnapshots(this.query);
      if (!this.context.hasSnapshots) throw snapshotsNeeded();
    }
  }

  protected newSql(prefix: string): MssqlSql {
    const { db, hasSnapshots = false } = this.context;
    return new MssqlSql(db.schema, hasSnapshots, prefix, this.waitHints === WAIT_IN_CALLER);
  }

  protected writeSql(writes: readonly Write[], prefix: string): Fragment[] {
    let statements = 0;
    // A nudge takes the priority of the message that the other writes leave next in its line.
    const ordered = writes.toSorted((a, b) => Number(a.table === 'nudge') - Number(b.table === 'nudge'));
    return ordered.flatMap((write) => writeSql(() => this.newSql(`${prefix}${statements++}`), write, this.waitHints));
  }
}

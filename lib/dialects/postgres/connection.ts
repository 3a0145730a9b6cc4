import type { Connection, Lock, NewDelivery, Written } from '../../storage/connection';
import type { ClaimRef, NewMessage } from '../../storage/records';
import { allOf, selectList, type Columns, type Sql } from '../../storage/sql';
import { keyOf, kindOf, type Table } from '../../storage/tables';
import type { Row, Write } from '../../storage/writes';
import { uuidArray } from './arrays';
import type { Database, Query } from './database';
import { enqueue } from './enqueue';
import { lockUnclaimedSql } from './lock-unclaimed';
import { deliver, reserveKeys, writeEach } from './routines';
import { PostgresSql } from './sql';
import { writeSql } from './writes';

/**
 * The settings for a transaction of our own. The server ends the transaction after `hold` milliseconds of silence, so
 * that a process that freezes or is cut off does not keep its locks. Scans are turned off because statistics from a
 * time when the tables were empty would have the planner scan them once they are full. JIT is turned off because
 * compiling one of our statements takes longer than running it.
 */
export function localSettings(hold: number): string {
  return `SET LOCAL idle_in_transaction_session_timeout = ${Math.ceil(hold)};
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off`;
}

export class PostgresConnection implements Connection {
  readonly batchSize = 5000;

  constructor(
    private readonly db: Database,
    private readonly query: Query,
    /**
     * Set in a handler's transaction: for how many milliseconds a message may stay locked once the worker falls silent.
     */
    private readonly hold: number | null = null,
  ) {}

  select<Found>(build: (sql: PostgresSql) => string, sql = new PostgresSql(this.db.schema)): Promise<Found[]> {
    return this.query(build(sql), sql.parameters);
  }

  async lock<Found>(build: (sql: Sql) => Lock): Promise<Found[]> {
    const sql = new PostgresSql(this.db.schema);
    const { table, rows, where, columns, ifLocked } = build(sql);
    const key = keyOf(table);
    const limitIdling = (): string =>
      `(SELECT set_config('idle_in_transaction_session_timeout', ${sql.value('text', `${this.hold}`)}, true)) <> ''`;
    const conditions = allOf([
      !('limit' in rows) && sql.among(`t.${key}`, kindOf(table, key), rows),
      where,
      this.hold !== null && limitIdling(),
    ]);
    if (ifLocked === 'waitBriefly') await this.query(`SET LOCAL lock_timeout = '1s'`);
    return this.query(
      `SELECT ${selectList(columns)} FROM ${sql.scan(table, 't')} WHERE ${conditions}
       ORDER BY ${'limit' in rows ? `${rows.orderBy} ${sql.first(rows.limit)}` : `t.${key}`}
       FOR UPDATE OF t ${ifLocked === 'skip' ? 'SKIP LOCKED' : ''}`,
      sql.parameters,
    );
  }

  async lockUnclaimed<Found>(id: string, columns: Columns): Promise<Found | undefined> {
    return (await this.query<Found>(lockUnclaimedSql(this.db, id, columns)))[0];
  }

  /**
   * Applies all writes in one statement, which reads the clock once. Nudges follow in a second statement, because each
   * must see its key's next message as the other writes have left it.
   */
  async write(all: readonly Write[]): Promise<void> {
    const { schema } = this.db;
    const writes = all.filter(({ table }) => table !== 'nudge');
    const nudges = all.flatMap(({ table, rows }) => (table === 'nudge' ? rows : []));
    if (writes.length > 0) {
      await this.select(
        (sql) => `WITH clock AS (SELECT ${schema}.now() AS now),
          ${writes.map((write, n) => `write${n} AS (${writeSql(sql, write)})`).join(',\n')} SELECT`,
        new PostgresSql(schema, '(SELECT now FROM clock)'),
      );
    }
    if (nudges.length > 0) {
      await this.query(`SELECT ${schema}.nudge_keys($1, $2)`, [
        nudges.map((nudge) => nudge.stream),
        nudges.map((nudge) => nudge.ordering_key),
      ]);
    }
  }

  async insertIfAbsent(table: Table, row: Row): Promise<boolean> {
    const insert: Write = { action: 'insert', table, rows: [row] };
    return (await this.select((sql) => `${writeSql(sql, insert)} ON CONFLICT DO NOTHING RETURNING 1`)).length > 0;
  }

  enqueue(batch: readonly NewMessage[]): ReturnType<Connection['enqueue']> {
    return enqueue(this.db, this.query, batch);
  }

  writeEach(batch: readonly NewMessage[], areEvents: boolean): Promise<Written[]> {
    return writeEach(this.db, this.query, batch, areEvents);
  }

  reserveKeys(batch: readonly NewMessage[]): Promise<Written[]> {
    return reserveKeys(this.db, this.query, batch);
  }

  deliver(batch: readonly NewDelivery[]): Promise<void> {
    return deliver(this.db, this.query, batch);
  }

  async acknowledge(claims: readonly ClaimRef[]): Promise<number[]> {
    const [row] = await this.query<{ lost: number[] }>(`SELECT ${this.db.schema}.acknowledge($1, $2, $3) AS lost`, [
      uuidArray(claims.map(({ id }) => id)),
      uuidArray(claims.map(({ token }) => token)),
      this.hold,
    ]);
    return row!.lost;
  }
}

import type { Client } from 'pg';
import type { DataSource, QueryRunner } from 'typeorm';
import type { CancelResult } from '../../core/message';
import type { NewMessage } from '../../storage/records';
import type { Session, Signal, Store } from '../../storage/store';
import type { WorkerIdentity, WorkerStore } from '../../storage/worker-store';
import { PostgresAdmin } from './admin';
import { cancelStatement } from './cancel-statement';
import { Database, outliveErrors } from './database';
import { toStatements, writeMessages } from './enqueue';
import { channelOf } from './listener';
import { PostgresSchedules } from './schedules';
import { PostgresSchema } from './schema';
import { PostgresWorkerStore } from './worker-store';

const ANNOUNCE_TIMEOUT_MS = 5000;

export class PostgresStore implements Store {
  readonly schema: PostgresSchema;
  readonly schedules: PostgresSchedules;
  readonly admin: PostgresAdmin;
  private readonly db: Database;

  constructor(dataSource: DataSource, schemaName: string) {
    this.db = new Database(dataSource, schemaName);
    this.schema = new PostgresSchema(this.db);
    this.schedules = new PostgresSchedules(this.db);
    this.admin = new PostgresAdmin(this.db);
  }

  async enqueue(session: Session, messages: readonly NewMessage[]): Promise<string[]> {
    const { db } = this;
    const batches = toStatements(messages);
    const needsOwnTransaction = session === 'autocommit' && batches.length > 1;
    const twins = await (needsOwnTransaction
      ? db.transaction((query) => writeMessages(db, query, batches))
      : writeMessages(db, db.in(session), batches));
    return messages.map(({ id }) => twins.get(id) ?? id);
  }

  async cancel(session: Session, id: string): Promise<CancelResult> {
    const query = this.db.in(session);
    const [row] = await query<{ result: CancelResult }>(`SELECT ${this.db.schema}.cancel($1) AS result`, [id]);
    return row!.result;
  }

  async announce(signals: readonly Signal[]): Promise<void> {
    const { db } = this;
    // NOTIFY takes no parameters, but unlike pg_notify it needs no plan, and this is on the way to every idle handler.
    const text = signals.map((signal) => `NOTIFY "${channelOf(db)}", ${db.literal(signal)}`).join(';');
    // Nobody awaits this, so with no deadline it would keep a connection of the application's for good.
    const statement = { text, query_timeout: ANNOUNCE_TIMEOUT_MS };
    await db.pool.query(statement);
  }

  poolSize(): number {
    return this.db.pool.options.max ?? 10;
  }

  async discard(runner: QueryRunner): Promise<void> {
    if (runner.isReleased) return;
    const client = (await runner.connect()) as Client;
    cancelStatement(this.db.pg, client, this.db.dataSource.isInitialized ? this.db.pool.options : {});
    outliveErrors(client);
    // The pool drops a client that is ending. A broken socket may never confirm the end, so it is not awaited.
    void client.end().catch(() => undefined);
    await runner.release();
  }

  openWorker(identity: WorkerIdentity): Promise<WorkerStore> {
    return PostgresWorkerStore.open(this.db, identity);
  }
}

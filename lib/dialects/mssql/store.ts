import type { DataSource, QueryRunner } from 'typeorm';
import type { CancelResult } from '../../core/message';
import type { NewMessage } from '../../storage/records';
import type { Session, Store } from '../../storage/store';
import type { WorkerIdentity, WorkerStore } from '../../storage/worker-store';
import { MssqlAdmin } from './admin';
import { cancel } from './cancel';
import { Database } from './database';
import { sever, type Runner } from './driver';
import { toStatements, writeMessages } from './enqueue';
import { readsSnapshots, snapshotsNeeded } from './ordering';
import { MssqlSchedules } from './schedules';
import { MssqlSchema } from './schema';
import { MssqlWorkerStore } from './worker-store';

export class MssqlStore implements Store {
  readonly schema: MssqlSchema;
  readonly schedules: MssqlSchedules;
  readonly admin: MssqlAdmin;
  private readonly db: Database;
  private canOrder = false;

  constructor(dataSource: DataSource, schemaName: string) {
    this.db = new Database(dataSource, schemaName);
    this.schema = new MssqlSchema(this.db);
    this.schedules = new MssqlSchedules(this.db);
    this.admin = new MssqlAdmin(this.db);
  }

  async enqueue(session: Session, messages: readonly NewMessage[]): Promise<string[]> {
    const { db } = this;
    if (!this.canOrder && messages.some(({ orderingKey }) => orderingKey !== null)) {
      if (!(await readsSnapshots(db.in(session)))) throw snapshotsNeeded();
      this.canOrder = true;
    }
    const batches = toStatements(messages);
    const twins = await (session === 'autocommit' && batches.length > 1
      ? db.transaction((query) => writeMessages(db, query, batches))
      : writeMessages(db, db.in(session), batches));
    return messages.map(({ id }) => twins.get(id) ?? id);
  }

  cancel(session: Session, id: string): Promise<CancelResult> {
    return cancel(this.db.schema, this.db.in(session), id);
  }

  /** SQL Server has nothing like NOTIFY. Workers in other processes poll. */
  async announce(): Promise<void> {}

  poolSize(): number {
    return this.db.pool.config.pool?.max ?? 10;
  }

  async discard(runner: QueryRunner): Promise<void> {
    if (runner.isReleased) return;
    await runner.release();
    const transaction = (runner as Runner).databaseConnection;
    if (!transaction) return;
    // Only the end of its transaction gives a connection back to the pool, even when that end fails.
    const giveBack = (): Promise<unknown> => transaction.rollback().catch((error: unknown) => error);
    // It may still be waiting for the pool.
    transaction.once('begin', () => void giveBack());
    if (!transaction._acquiredConnection) return;
    sever(transaction._acquiredConnection);
    // The request that was cut off takes a few turns to fail.
    for (let turns = 0; transaction._acquiredConnection && turns < 100; turns++) await giveBack();
  }

  openWorker(identity: WorkerIdentity): Promise<WorkerStore> {
    return MssqlWorkerStore.open(this.db, identity);
  }
}

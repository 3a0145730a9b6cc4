import type { EntityManager, QueryRunner } from 'typeorm';
import { MessagingError } from '../core/errors';
import type { Settings } from '../core/settings';
import { within } from '../core/waiting';
import { queuedQueries, stateOf, transactionDepth, watchTransactions } from '../outbox/transaction-watch';
import type { CallerTransaction, Store } from '../storage/store';

/** How long a ROLLBACK may wait behind a statement of the handler's before the connection is ended instead. */
const ROLLBACK_PATIENCE_MS = 1000;

/** The transaction of a `transactional` handler, on a connection from the application's pool. */
export class HandlerTransaction implements CallerTransaction {
  private constructor(
    readonly runner: QueryRunner,
    private readonly store: Store,
  ) {}

  /** Waits as long as the pool makes it. */
  static async begin(store: Store, settings: Settings, isolation?: 'READ COMMITTED'): Promise<HandlerTransaction> {
    watchTransactions(settings.dataSource);
    const runner = settings.dataSource.createQueryRunner('master');
    try {
      await runner.connect();
    } catch (error) {
      await runner.release();
      throw error;
    }
    try {
      await within(settings.queryTimeout, 'BEGIN', runner.startTransaction(isolation));
      return new HandlerTransaction(runner, store);
    } catch (error) {
      await store.discard(runner);
      throw error;
    }
  }

  get manager(): EntityManager {
    return this.runner.manager;
  }

  assertLive(): void {
    const { runner } = this;
    if (runner.isReleased) throw new MessagingError("The connection of the handler's transaction was lost.");
    if (runner.isTransactionActive && transactionDepth(runner) === 1 && !stateOf(runner).frame()?.ended) return;
    throw new MessagingError('The handler ended its transaction itself, or left a savepoint open.');
  }

  /** Resolves once the handler's own enqueues have been sent, whether it awaited them or not. */
  async flush(): Promise<void> {
    await stateOf(this.runner).lastStatement;
  }

  async commit(): Promise<void> {
    await this.runner.commitTransaction();
    await this.runner.release();
  }

  /** Never rejects, so that the error that led here is the one that is kept. */
  async rollBack(): Promise<void> {
    const { runner } = this;
    if (runner.isReleased) return;
    this.cutOff();
    try {
      if (transactionDepth(runner) !== 1) throw new MessagingError('A savepoint is open.');
      await within(ROLLBACK_PATIENCE_MS, 'A query', queuedQueries(runner));
      await within(ROLLBACK_PATIENCE_MS, 'ROLLBACK', runner.rollbackTransaction());
      await runner.release();
    } catch {
      await this.store.discard(runner).catch(() => undefined);
    }
  }

  /** A statement that a handler sent behind the ROLLBACK would autocommit. */
  private cutOff(): void {
    const { runner } = this;
    const query = runner.query.bind(runner) as (sql: string) => Promise<unknown>;
    runner.query = ((sql: string) =>
      sql === 'ROLLBACK'
        ? query(sql)
        : Promise.reject(new MessagingError('This attempt is over, and its transaction was rolled back.'))) as never;
  }
}

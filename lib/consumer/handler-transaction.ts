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
  private isCutOff = false;
  /** The handler's statements that have no answer yet. A subscriber may be holding one back from the connection. */
  private unanswered = 0;
  private onAnswered: (() => void) | undefined;
  private commitSql: string | undefined;

  private constructor(
    readonly runner: QueryRunner,
    private readonly store: Store,
  ) {
    this.watchStatements();
  }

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

  /** Resolves once the handler's own enqueues and statements are done, whether it awaited them or not. */
  async flush(): Promise<void> {
    await stateOf(this.runner).lastStatement;
    if (this.unanswered > 0) await this.answers();
  }

  /** `sql` is sent in place of TypeORM's COMMIT, between the same hooks. */
  async commit(sql?: string): Promise<void> {
    this.commitSql = sql;
    await this.runner.commitTransaction();
    await this.runner.release();
  }

  /** Never rejects, so that the error that led here is the one that is kept. */
  async rollBack(): Promise<void> {
    const { runner } = this;
    if (runner.isReleased) return;
    this.isCutOff = true;
    try {
      if (transactionDepth(runner) !== 1) throw new MessagingError('A savepoint is open.');
      await within(ROLLBACK_PATIENCE_MS, 'A query', Promise.all([this.answers(), queuedQueries(runner)]));
      await within(ROLLBACK_PATIENCE_MS, 'ROLLBACK', runner.rollbackTransaction());
      await runner.release();
    } catch {
      await this.store.discard(runner).catch(() => undefined);
    }
  }

  private async answers(): Promise<void> {
    while (this.unanswered > 0) await new Promise<void>((resolve) => (this.onAnswered = resolve));
  }

  /** A statement that reached the connection behind the ROLLBACK would autocommit, so each is refused or waited for. */
  private watchStatements(): void {
    const { runner } = this;
    const query = runner.query.bind(runner) as (...args: unknown[]) => Promise<unknown>;
    const answered = (): void => void (--this.unanswered === 0 && this.onAnswered?.());
    runner.query = ((...args: unknown[]) => {
      if (this.isCutOff && args[0] !== 'ROLLBACK') {
        return Promise.reject(new MessagingError('This attempt is over, and its transaction was rolled back.'));
      }
      if (this.commitSql && args[0] === 'COMMIT') {
        stateOf(runner).end();
        args[0] = this.commitSql;
      }
      const answer = query(...args);
      this.unanswered++;
      answer.then(answered, answered);
      return answer;
    }) as never;
  }
}

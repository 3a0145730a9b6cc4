// SQL Server sends a notice whenever a transaction begins or ends, and tedious keeps the current transaction's
// descriptor from them. tedious has an event for a rollback, but none for a COMMIT in a batch. So this monitor listens
// for rollbacks, and takes any other change of the descriptor for a commit.
import { MessagingError } from '../contracts/errors';
import { changedInternals, requireFields, requireMethods } from './internals';
import { evictOnRelease, type Connection, type Transaction } from './mssql';
import { READ_ONLY, TROUBLE } from './mssql-errors';
import type { TransactionEnd, TransactionMonitor } from './transaction-monitor';

/** A ROLLBACK found no transaction. */
const NOTHING_TO_ROLL_BACK = 3903;

export class MssqlTransactionMonitor implements TransactionMonitor {
  readonly hasLateWrites = false;
  readonly hasConflict = false;
  hasTrouble = false;
  private end: TransactionEnd | undefined;
  private readonly connection: Connection;
  private readonly descriptor: Buffer;
  /** By the names of tedious's events. */
  private readonly listeners = {
    rollbackTransaction: (): void => this.recordEnd('rolledBack'),
    errorMessage: ({ number }: { number: number }): void => {
      this.hasTrouble ||= TROUBLE.includes(number);
      if (number === READ_ONLY) evictOnRelease(this.connection);
      if (number === NOTHING_TO_ROLL_BACK) this.recordUnannouncedEnd();
    },
    end: (): void => void (this.hasTrouble = true),
  };

  /**
   * `transaction` has just begun. `latest` gives the one that its runner has now, since a subscriber may begin another.
   */
  constructor(
    private readonly transaction: Transaction,
    private readonly latest: () => Transaction | undefined,
  ) {
    const connection = transaction._acquiredConnection;
    if (!connection) throw changedInternals('mssql', 'Transaction._acquiredConnection is gone');
    requireMethods('tedious', 'Connection', connection, ['currentTransactionDescriptor']);
    requireFields('tedious', 'Connection', connection, ['inTransaction']);
    this.connection = connection;
    this.descriptor = connection.currentTransactionDescriptor();
    for (const [event, listener] of Object.entries(this.listeners)) connection.prependListener(event, listener);
    transaction.once('commit', () => this.recordEnd('committed'));
  }

  get endedAs(): TransactionEnd | undefined {
    const isHeld = Boolean(this.transaction._acquiredConnection);
    if (isHeld && this.connection.currentTransactionDescriptor() !== this.descriptor) this.recordEnd('committed');
    return this.end;
  }

  /** Only the end of a transaction gives its connection back to the pool, and a later transaction takes another. */
  get isReusable(): boolean {
    const latest = this.latest() ?? this.transaction;
    return latest === this.transaction && !latest._acquiredConnection;
  }

  /** If the handler has left a BEGIN open, a COMMIT would only count down, and give an open transaction to the pool. */
  async assertCommittable(): Promise<void> {
    // The depth comes as that many rows, so it does not matter how the application has told mssql to read values.
    const sql = 'SELECT n FROM (VALUES (1), (2)) depth(n) WHERE n <= @@TRANCOUNT';
    const { recordset } = await Object.assign(this.transaction.request(), { stream: false }).batch(sql);
    if (recordset.length === 1) return;
    if (recordset.length === 0) this.recordUnannouncedEnd();
    throw new MessagingError('The handler sent a BEGIN TRANSACTION that it did not end, or ended one too many.');
  }

  stop(): void {
    for (const [event, listener] of Object.entries(this.listeners)) this.connection.off(event, listener);
  }

  /**
   * The transaction turns out to be over, and the server sent no notice in time. Such a server cannot be trusted on how
   * the end came, so this overrides an earlier finding. A commit is assumed, since that is the end not to repeat.
   */
  private recordUnannouncedEnd(): void {
    this.end = 'committed';
    this.stop();
  }

  /** Listening stops too, since the connection may serve another borrower from here on. */
  private recordEnd(end: TransactionEnd): void {
    this.end ??= end;
    this.stop();
  }
}

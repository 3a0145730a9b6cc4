import type { Request } from 'mssql';
import type { QueryRunner } from 'typeorm';
import { MessagingError } from '../contracts/errors';
import { READ_ONLY, TROUBLE } from '../drivers/mssql-errors';
import {
  discardMssql,
  mssqlOf,
  mssqlPoolSize,
  requestOn,
  retireMssql,
  sendBatch,
  type Parameters,
  type Connection,
  type Driver,
  type Runner,
} from './mssql-driver';
import type { DriverAdapter, Witness } from './witness';

/** A ROLLBACK found no transaction. */
const NOTHING_TO_ROLL_BACK = 3903;

type Transaction = NonNullable<Runner['databaseConnection']>;

/** tedious keeps these from the server's notices of transactions that begin and end. */
type Followed = Connection & { readonly inTransaction: boolean; currentTransactionDescriptor(): Buffer };

const transactionOf = (runner: QueryRunner): Runner['databaseConnection'] => (runner as Runner).databaseConnection;
const connectionOf = (transaction: Runner['databaseConnection']): Followed | undefined =>
  (transaction?._acquiredConnection ?? undefined) as Followed | undefined;

export const mssqlAdapter: DriverAdapter = {
  async send(runner, assertLive, sql, values) {
    const mssql = mssqlOf(runner.connection);
    const send = (request: Request): Promise<unknown[]> =>
      sendBatch(mssql, request, sql, values as Parameters | undefined);
    return [{ rows: await requestOn(runner, send, assertLive) }];
  },

  discard: discardMssql,
  poolSize: mssqlPoolSize,

  isClosing: (dataSource) => !(dataSource.driver as unknown as Driver).master?.connected,

  // An enqueue and a handler's transaction each retire the connection on which they meet the refusal.
  dropReadOnly: () => undefined,

  // A runner has no connection until its transaction begins, and a pooled one keeps the level of its last.
  inspect: () => Promise.resolve({ isReadOnly: false, isReadCommitted: false }),

  witness: (runner) => new WitnessedTransaction(runner),

  autocommits: (runner) => connectionOf(transactionOf(runner))?.inTransaction === false,

  // Its commit is a request of the protocol, with no text.
  commitText: () => Promise.resolve(undefined),
};

class WitnessedTransaction implements Witness {
  readonly hasLateWrites = false;
  readonly hasConflict = false;
  hasTrouble = false;
  private seen: Witness['ending'];
  private readonly transaction: Transaction;
  private readonly connection: Followed;
  private readonly descriptor: Buffer;
  private readonly listeners = {
    rollbackTransaction: (): void => this.see('rolledBack'),
    errorMessage: ({ number }: { number: number }): void => {
      this.hasTrouble ||= TROUBLE.includes(number);
      if (number === READ_ONLY) retireMssql(this.connection);
      if (number === NOTHING_TO_ROLL_BACK) this.findEnded();
    },
    end: (): void => void (this.hasTrouble = true),
  };

  constructor(private readonly runner: QueryRunner) {
    const transaction = (this.transaction = transactionOf(runner)!);
    this.connection = connectionOf(transaction)!;
    this.descriptor = this.connection.currentTransactionDescriptor();
    for (const [event, listener] of Object.entries(this.listeners)) this.connection.prependListener(event, listener);
    transaction.once('commit', () => this.see('committed'));
  }

  /** tedious has no event for a COMMIT in a batch. The transaction that it names to the server is then another. */
  get ending(): Witness['ending'] {
    const isHeld = connectionOf(this.transaction) !== undefined;
    if (isHeld && this.connection.currentTransactionDescriptor() !== this.descriptor) this.see('committed');
    return this.seen;
  }

  /** Only the end of its transaction gives a connection back to the pool, and a later one on the runner takes another. */
  get isReusable(): boolean {
    const latest = transactionOf(this.runner) ?? this.transaction;
    return latest === this.transaction && connectionOf(latest) === undefined;
  }

  /** With a BEGIN left open, a COMMIT would only count down, and give an open transaction to the pool. */
  async assertCommittable(): Promise<void> {
    // The count comes as that many rows, whatever the application has set for reading values.
    const sql = 'SELECT n FROM (VALUES (1), (2)) depth(n) WHERE n <= @@TRANCOUNT';
    const { recordset } = await Object.assign(this.transaction.request(), { stream: false }).batch(sql);
    if (recordset.length === 1) return;
    if (recordset.length === 0) this.findEnded();
    throw new MessagingError('The handler sent a BEGIN TRANSACTION that it did not end, or ended one too many.');
  }

  dismiss(): void {
    for (const [event, listener] of Object.entries(this.listeners)) this.connection.off(event, listener);
  }

  /** A server that gave no notice of the end in time cannot be trusted on how it came. A commit is the one not to repeat. */
  private findEnded(): void {
    this.seen = 'committed';
    this.dismiss();
  }

  /** The connection may serve another borrower from here on. */
  private see(ending: Witness['ending']): void {
    this.seen ??= ending;
    this.dismiss();
  }
}

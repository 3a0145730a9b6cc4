// A transactional handler's writes must commit together with the acknowledgement, which is the write that marks its
// message as Succeeded, or not at all. But the handler has the connection too, and can end the transaction behind our
// back: with `query('COMMIT')`, with DDL on MySQL, or by losing a deadlock and catching the error. TypeORM's flags know
// only of what went through its own methods, so they would still say that the transaction is open, and each later
// statement would commit by itself.
//
// A monitor therefore listens to the server's answers on the connection, whoever sent the statement. The invariant is
// that the monitor has taken in an answer before the sender of that statement gets it. So code that has awaited
// its statements can trust `endedAs`, with no further round trip.
//
// For example, a handler inserts an invoice, sends COMMIT, and returns. The monitor sets `endedAs` to 'committed' as
// the answer to that COMMIT arrives. The worker then writes no acknowledgement, and fails the message with no retry,
// since a retry would insert the invoice again. Had the handler sent ROLLBACK, nothing would be left, and it would be
// retried, unless it had gone on to change rows after that ROLLBACK.
//
// Each driver has its own monitor, since each protocol tells something different. `TypeormHandlerTransaction` is what
// acts on a monitor's findings.

export type TransactionEnd = 'committed' | 'rolledBack';

/** What the server has said of one transaction. */
export interface TransactionMonitor {
  /** How the transaction ended. It is undefined while the transaction is open. */
  readonly endedAs: TransactionEnd | undefined;
  /** Whether a statement changed rows after the end, and so outside the transaction. */
  readonly hasLateWrites: boolean;
  /**
   * Whether the connection broke, or the server refused work for a reason of its own, such as a full disk. The
   * failure is then not the handler's, and spends no attempt.
   */
  readonly hasTrouble: boolean;
  /** Whether a statement has lost a race with another transaction, as in a serialization failure. */
  readonly hasConflict: boolean;
  /** Whether the connection is outside any transaction, and fit for the pool's next borrower. */
  readonly isReusable: boolean;
  /**
   * Call this before the COMMIT, and read `endedAs` afterwards. It asks the server wherever its earlier answers leave a doubt.
   * It rejects if the transaction is open and cannot commit, as on PostgreSQL after an error that the handler caught, where a
   * COMMIT would roll back without an error. If the transaction turns out to have ended, `endedAs` says so.
   */
  assertCommittable(): Promise<void>;
  /**
   * Runs `work` with the rights that the connection began with. A handler may have taken a role with `SET LOCAL ROLE` that
   * cannot write the acknowledgement, and only the monitor has seen that. Absent where a transaction cannot switch its role.
   */
  withOwnRole?<T>(work: () => Promise<T>): Promise<T>;
  /** Rewrites a call such as `SELECT acknowledge(…)` to run with those rights, still in one round trip. */
  selectWithOwnRole?(select: string): string;
  /** Stops listening, so that the connection's next transaction is not taken for this one. */
  stop(): void;
}

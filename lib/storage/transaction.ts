// All that the library needs of a transaction that it does not own. A database client, such as TypeORM, takes part by
// implementing these interfaces. Its adapter knows nothing of messages, and the code that writes them knows no client.
import { MessagingError } from '../contracts/errors';
import type { HandlerContext } from '../contracts/handler';

/**
 * The values that a statement refers to. PostgreSQL takes a list, for `$1`, and SQL Server takes names, for `@name`.
 * MySQL's statements have their values in their text.
 */
export type StatementValues = readonly unknown[] | Readonly<Record<string, unknown>>;

/** One result set of a statement. */
export interface ResultSet {
  readonly rows: unknown[];
  /** Only MySQL's statements read these two. */
  readonly affectedRows?: number;
  readonly insertId?: number;
}

/** A transaction in which the store can send statements. Someone else has begun it, and will end it. */
export interface OpenTransaction {
  /**
   * Sends one statement, and resolves with its result sets, or at least with the last on PostgreSQL and SQL Server.
   * It rejects with the driver's own error, which the dialect then translates.
   *
   * A statement that arrived after the end of the transaction would commit by itself. So `send` must call
   * {@link assertLive} just before it hands the statement to the connection, with no await in between. The values hold
   * payloads, so they must not reach the client's logger.
   */
  send(sql: string, values?: StatementValues): Promise<ResultSet[]>;
  /** Throws if the transaction has ended, or is ending. */
  assertLive(): void;
  /**
   * Makes sure that the transaction can only be rolled back. MySQL needs this when a write of several statements has
   * failed part-way, since it undoes only the failed statement. The other databases fail the whole transaction.
   */
  preventCommit?(): void;
}

/** A transaction of the application's, in which a queue or a scheduler writes. */
export interface CallerTransaction extends OpenTransaction {
  /**
   * Runs `write` once the library's earlier writes in this transaction have ended. A write may take several statements,
   * which must not interleave with those of another, and messages must be stored in the order of the calls.
   */
  inOrder<T>(write: () => Promise<T>): Promise<T>;
  /** Runs `action` if and when the transaction has committed. The action never throws. */
  afterCommit(action: () => void): void;
}

/** What is written last in a handler's transaction. If the claim is lost, nothing commits. */
export interface Acknowledgement {
  /** Resolves with false if the claim is lost. */
  write(): Promise<boolean>;
  /** A SELECT with no FROM that does the same. It is sent with the COMMIT, and fails if the claim is lost. */
  readonly withCommit?: { readonly sql: string; meansLost(error: unknown): boolean };
}

/** How a handler's transaction was closed. `'committedByHandler'` means that writes committed with no acknowledgement. */
export type CloseResult = 'committed' | 'committedByHandler' | 'rolledBack';

/** The transaction of a `transactional` handler, which the library begins and ends. */
export interface HandlerTransaction extends OpenTransaction {
  /** What the handler gets as `context.manager`. */
  readonly manager: HandlerContext['manager'];
  /** Whether the connection or the server has failed the transaction so far, whatever the handler did. */
  readonly hasTrouble: boolean;
  /** What one of the application's subscribers threw after the transaction had ended. It changes no result. */
  readonly subscriberError: { readonly thrown: unknown } | undefined;
  /** Resolves with false if the claim is lost. Whatever happens, `close` must follow, and its result is the one to trust. */
  commit(acknowledgement?: Acknowledgement): Promise<boolean>;
  /** Rolls back what has not been committed, and gives up the connection. It never rejects. */
  close(): Promise<CloseResult>;
}

/** The error of a handler that did not leave the end of its transaction to the library. */
export function endedByHandler(result: Exclude<CloseResult, 'committed'>, options?: ErrorOptions): MessagingError {
  const how =
    result === 'committedByHandler'
      ? 'its writes are committed, or may be, so it is not run again'
      : 'it was rolled back, by a ROLLBACK or by the server after an error';
  const fix = 'Leave COMMIT and ROLLBACK to the library, and use manager.transaction() for a savepoint.';
  return new MessagingError(`The handler ended its transaction itself: ${how}. ${fix}`, options);
}

import type { DataSource, QueryRunner } from 'typeorm';
import type { ResultSet, StatementValues } from '../storage/transaction';

/** What the server has said of one transaction. TypeORM's flags know only of what went through TypeORM. */
export interface Witness {
  /** How the transaction ended, once it has. */
  readonly ending: 'committed' | 'rolledBack' | undefined;
  /** Whether a statement changed rows after the ending, and so outside the transaction. */
  readonly hasLateWrites: boolean;
  /** Whether the connection broke, or the server refused work for a reason that no statement can help. */
  readonly hasTrouble: boolean;
  /** Whether a statement has lost a race under a stricter level than READ COMMITTED. */
  readonly hasConflict: boolean;
  /** Whether the connection is outside any transaction, and fit for the pool's next borrower. */
  readonly isReusable: boolean;
  /** Rejects if a COMMIT would be answered with no error, and yet commit nothing. */
  assertCommittable(): Promise<void>;
  /** Runs `work` with the rights that the connection began with. Absent where a transaction cannot switch its role. */
  withOwnRole?<T>(work: () => Promise<T>): Promise<T>;
  /** The same for a SELECT with no FROM, as text that takes one round trip. */
  selectWithOwnRole?(select: string): string;
  /** Ends the watch. */
  dismiss(): void;
}

/** What one driver can tell of the application's connections. */
export interface DriverAdapter {
  /** Sends a statement in the runner's transaction, as `OpenTransaction.send` describes. */
  send(runner: QueryRunner, assertLive: () => void, sql: string, values?: StatementValues): Promise<ResultSet[]>;
  /** See `OpenTransaction.preventCommit`. */
  preventCommit?(runner: QueryRunner): void;
  /** Ends a runner's connection without waiting for what it is doing, which rolls back its transaction. */
  discard(runner: QueryRunner): Promise<void>;
  /** How many connections the DataSource's pool may hold. */
  poolSize(dataSource: DataSource): number;
  /** Whether the DataSource is being destroyed. */
  isClosing(dataSource: DataSource): boolean;
  /** Why the DataSource has no pool, if it was the driver that closed it. */
  closedBy?(dataSource: DataSource): Error | undefined;
  /** What `start()` should warn of in the DataSource's options. */
  warning?(dataSource: DataSource): string | undefined;
  /** From now on, a connection that has answered "read-only" leaves the pool when it is given back. */
  dropReadOnly(dataSource: DataSource): void;
  /** What a worker must know before it begins a transaction on a connected runner. */
  inspect(runner: QueryRunner): Promise<{ readonly isReadOnly: boolean; readonly isReadCommitted: boolean }>;
  /** Starts to follow the runner's transaction, which has just begun. */
  witness(runner: QueryRunner): Witness;
  /** Whether the server is known to have no transaction open for the runner. It knows more on later calls. */
  autocommits(runner: QueryRunner): boolean;
  /** The text with which TypeORM commits, if it sends exactly one such text through `runner.query`. */
  commitText(runner: QueryRunner): Promise<string | undefined>;
}

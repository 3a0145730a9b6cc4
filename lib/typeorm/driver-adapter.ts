import type { DataSource, QueryRunner } from 'typeorm';
import type { TransactionMonitor } from '../drivers/transaction-monitor';
import type { ResultSet, StatementValues } from '../storage/transaction';

/** What a connection's transactions are like unless they ask for something else. */
export interface SessionDefaults {
  readonly isReadOnly: boolean;
  readonly isReadCommitted: boolean;
}

/** All that differs between TypeORM's drivers in how we use the application's connections. */
export interface DriverAdapter {
  /** Sends a statement in the runner's transaction, as `OpenTransaction.send` describes. */
  send(runner: QueryRunner, assertLive: () => void, sql: string, values?: StatementValues): Promise<ResultSet[]>;
  /** See `OpenTransaction.preventCommit`. */
  preventCommit?(runner: QueryRunner): void;
  /** Ends a runner's connection without waiting for what it is doing, which rolls back its transaction. */
  discard(runner: QueryRunner): Promise<void>;
  /** The defaults of a connected runner, which a worker must know before it begins a transaction there. */
  sessionDefaults(runner: QueryRunner): Promise<SessionDefaults>;
  /** Starts to monitor the runner's transaction, which has just begun. */
  monitor(runner: QueryRunner): TransactionMonitor;
  /**
   * Whether the server is known to have no transaction open for the runner. The first call on a connection starts to
   * listen to the server's answers, so later calls know more.
   */
  autocommits(runner: QueryRunner): boolean;
  /** The text with which TypeORM commits, where another statement can be sent in the same round trip as that text. */
  commitText(runner: QueryRunner): Promise<string | undefined>;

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
}

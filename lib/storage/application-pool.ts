import type { HandlerTransaction } from './transaction';

/** The options of a handler's transaction. */
export interface BeginOptions {
  /** How long BEGIN and COMMIT may each take. */
  readonly queryTimeout: number;
  /** Whether the transaction is to hold an acknowledgement. The dispatcher's transactions have no message to end. */
  readonly willAcknowledge: boolean;
}

/**
 * The application's pool of connections, as a worker sees it. Hosts that share a pool get the same object, so it can be
 * the key of whatever else they must share.
 */
export interface ApplicationPool {
  /** How many connections the pool may hold. */
  size(): number;
  /** Text that is equal for pools that name their primary database in the same way. */
  address(): string;
  /** In words, all that keeps the application's tables apart from those of others, such as a schema. Empty if nothing does. */
  separation(ownSchema: string): string;
  /** Whether the application has closed the pool, or has begun to. */
  isClosed(): boolean;
  /** The error that says why the pool is closed. */
  closedError(): Error;
  /** From now on, a connection that has answered "read-only" leaves the pool when it is given back. */
  dropReadOnlyConnections(): void;
  /** Begins the transaction of a handler. It waits for a connection as long as the pool makes it. */
  begin(options: BeginOptions): Promise<HandlerTransaction>;
}

// The interface through which all shared code talks to a database. Each dialect implements it.
//
// Every time comes from the database's clock, never from the host's. The values of a statement hold payloads, so a
// dialect must keep them out of the client's logger and out of errors.
import type { ClaimRef, NewMessage } from './records';
import type { Columns, Sql } from './sql';
import type { Table } from './tables';
import type { OpenTransaction } from './transaction';
import type { Row, Write } from './writes';

/** Where a statement runs: in someone else's transaction, or by itself. */
export type Session = OpenTransaction | 'autocommit';

/** Rows to lock until the transaction ends. Their table is called `t`. */
export interface Lock {
  readonly table: Table;
  /** The keys of the rows, or else the first so many rows in the order of an index. */
  readonly rows: readonly string[] | { readonly orderBy: string; readonly limit: number };
  /** A condition that holds for each row once it is locked. */
  readonly where?: string;
  /** What to read of each locked row. */
  readonly columns: Columns;
  /** What to do about a row that someone else has locked. To wait briefly is to fail after a second. */
  readonly ifLocked: 'skip' | 'wait' | 'waitBriefly';
}

/** What a stored routine has done with one message. */
export interface Written {
  /** The id of the message that the routine was given. */
  readonly asked: string;
  /** The same id if the message was written, or else the id of the message that holds its key. */
  readonly holder: string;
  /** For an event, the streams of its subscriptions, one on each line. An event may have several of these results. */
  readonly streams?: string | null;
}

/** Where the copies of an event go for one subscriber. */
export interface StoredSubscription {
  /** The message type of its deliveries, which is `event/name`. */
  readonly type: string;
  readonly event: string;
  readonly name: string;
  readonly stream: string;
  /** Null if its deliveries take the priority of their event. */
  readonly priority: number | null;
}

/** A delivery of a stored event that has yet to be written. */
export interface NewDelivery {
  readonly eventId: string;
  readonly subscription: StoredSubscription;
}

/** Runs statements, either all in one transaction or each by itself. */
export interface Connection {
  /** The most messages that one call may be given. */
  readonly batchSize: number;
  /** Rejects if the database is not set up for one of the messages. Call it first, so that a refusal writes nothing. */
  admit?(messages: readonly NewMessage[]): Promise<void>;
  select<Found>(build: (sql: Sql) => string): Promise<Found[]>;
  /**
   * Runs a query outside the caller's transaction, so that it finds rows that are newer than the caller's snapshot.
   * MySQL needs it, since its locks reach such rows while its reads do not. Where `select` sees every row that the
   * transaction could change, this method is absent or resolves with undefined.
   */
  selectLatest?<Found>(build: (sql: Sql) => string): Promise<Found[] | undefined>;
  lock<Found>(build: (sql: Sql) => Lock): Promise<Found[]>;
  /**
   * Locks a pending row that has no token, waiting if need be. If a worker claims the row first, no lock may remain. An
   * application's transaction can stay open for long, and the worker's acknowledgement would have to wait for it.
   */
  lockUnclaimed<Found>(id: string, columns: Columns): Promise<Found | undefined>;
  /**
   * Applies writes in a bounded number of round trips. Rows are inserted in their order, and no row may be touched twice.
   * Nudges are written last, since each takes the priority of the message that is next once the other writes are done.
   */
  write(writes: readonly Write[]): Promise<void>;
  /** Resolves with whether it inserted the row. Of two callers that race, one waits for the other and neither fails. */
  insertIfAbsent(table: Table, row: Row): Promise<boolean>;
  /**
   * Writes messages, of which those with a `key` must come first. For each whose key was taken, it resolves with the id
   * of the message that waits under that key.
   */
  enqueue(batch: readonly NewMessage[]): Promise<{ asked: string; waiting: string }[]>;
  /**
   * Writes each message in turn, unless its idempotency key is taken. An event gets a delivery for each subscription that
   * the transaction can see.
   */
  writeEach(batch: readonly NewMessage[], areEvents: boolean): Promise<Written[]>;
  /** Takes the idempotency key of each message in turn, and writes no message. */
  reserveKeys(batch: readonly NewMessage[]): Promise<Written[]>;
  /** Writes deliveries of stored events, in order. */
  deliver(batch: readonly NewDelivery[]): Promise<void>;
  /** Marks claims Succeeded, and advances their ordering keys. Resolves with the indexes of the claims that were lost. */
  acknowledge(claims: readonly ClaimRef[]): Promise<number[]>;
}

/** A source of connections: the application's pool, or the pool that a worker keeps to itself. */
export interface Connections {
  in(session: Session): Connection;
  /**
   * Runs `work` in a READ COMMITTED transaction of our own. `work` may be run more than once, and cannot count on seeing
   * its own writes. If the process freezes meanwhile, the server should end the transaction and free its locks.
   */
  transaction<T>(work: (connection: Connection) => Promise<T>): Promise<T>;
}

/** Runs `work` in the caller's transaction, or else in one of our own. */
export function atomically<T>(
  connections: Connections,
  session: Session,
  work: (connection: Connection) => Promise<T>,
): Promise<T> {
  return session === 'autocommit' ? connections.transaction(work) : work(connections.in(session));
}

import type { Table, Value } from './columns';
import type {
  ClaimRef,
  ClaimRequest,
  ClaimResult,
  GroupHeads,
  GroupWalk,
  HeartbeatResult,
  NewMessage,
} from './records';
import type { SchemaStore } from './schema-version';
import type { Sql } from './sql';
import type { Session, Notification } from './store';
import type { AcknowledgingCommit, Listener, WorkerIdentity } from './worker-store';

// All that a database has to provide. Times come from its clock. Parameters hold payloads, so they must reach neither
// TypeORM's logger nor an error.

/** The name and expression of each column to read, from a table that is called `t`. */
export type Columns = Readonly<Record<string, string>>;

/** Rows to lock until the transaction ends. */
export interface Lock {
  readonly table: Table;
  /** Their keys, or the first so many in the order of an index. */
  readonly rows: readonly string[] | { readonly orderBy: string; readonly limit: number };
  /** Holds for each row once it is locked. */
  readonly where?: string;
  readonly columns: Columns;
  /** What to do about a row that someone else has locked. To wait briefly is to fail after a second. */
  readonly ifLocked: 'skip' | 'wait' | 'waitBriefly';
}

export type Row = Readonly<Record<string, Value>>;

/** One or more rows, all with the same columns. Any but an insert finds each by the first column of its table. */
export interface Write {
  /** `replace` writes whole rows, whether or not they exist. Some lock must keep other writers of them away. */
  readonly action: 'insert' | 'replace' | 'update' | 'delete';
  readonly table: Table;
  readonly rows: readonly Row[];
  /** For a delete: the column of its rows by which to find them instead, which must lead an index. */
  readonly by?: string;
  /** For an update or a delete: what must also hold of a row, which is called `t`. */
  readonly where?: (sql: Sql) => string;
}

/** What became of a message that a stored routine was given. */
export interface Written {
  readonly asked: string;
  /** Its own id, or that of the message which holds its key. */
  readonly holder: string;
  /** For an event, streams of its subscriptions, one on each line. An event may have several of these rows. */
  readonly streams?: string | null;
}

export interface StoredSubscription {
  readonly type: string;
  readonly event: string;
  readonly name: string;
  readonly stream: string;
  /** Null where its messages take the priority of their event. */
  readonly priority: number | null;
}

/** A delivery that is yet to be written. */
export interface Owed {
  readonly eventId: string;
  readonly subscription: StoredSubscription;
}

/** Where statements run: in one transaction, or each by itself. */
export interface Connection {
  /** The most messages for one `enqueue`. */
  readonly batchSize: number;
  /** Rejects if the database is not set up for one of these. It comes first, so that a refusal leaves nothing written. */
  admit?(messages: readonly NewMessage[]): Promise<void>;
  select<Found>(build: (sql: Sql) => string): Promise<Found[]>;
  /**
   * For a caller's transaction that reads an older snapshot than it locks: the rows that a query finds now, outside that
   * transaction. It is absent, or finds nothing, where `select` sees all that the transaction could change.
   */
  selectLatest?<Found>(build: (sql: Sql) => string): Promise<Found[]>;
  lock<Found>(build: (sql: Sql) => Lock): Promise<Found[]>;
  /**
   * Locks a pending row that has no token, waiting if need be. If a claim gets there first it must keep no lock, since
   * an application's transaction may stay open for long, and the acknowledgement would wait for it.
   */
  lockUnclaimed<Found>(id: string, columns: Columns): Promise<Found | undefined>;
  /** In a bounded number of round trips. Rows are inserted in their order, and none is touched twice. */
  write(writes: readonly Write[]): Promise<void>;
  /** Resolves with whether it inserted. Of two that race, one waits for the other and neither fails. */
  insertIfAbsent(table: Table, row: Row): Promise<boolean>;
  /** Keyed messages come first. Resolves with the id that waits in place of each message whose key was taken. */
  enqueue(batch: readonly NewMessage[]): Promise<{ asked: string; waiting: string }[]>;
  /** Writes each in turn, unless its idempotency key is taken. An event gets a delivery for each subscription in sight. */
  writeEach(batch: readonly NewMessage[], areEvents: boolean): Promise<Written[]>;
  /** Takes the idempotency key of each in turn, and writes no message. */
  reserveKeys(batch: readonly NewMessage[]): Promise<Written[]>;
  /** Writes deliveries of stored events, in order. */
  deliver(batch: readonly Owed[]): Promise<void>;
  /** Marks claims Succeeded, and advances their ordering keys. Resolves with the positions of those that were lost. */
  acknowledge(claims: readonly ClaimRef[]): Promise<number[]>;
}

/** A source of connections. */
export interface Connections {
  in(session: Session): Connection;
  /**
   * A READ COMMITTED transaction of our own. `work` may run more than once, and need not see its own writes. A process
   * that freezes in it should not keep its locks.
   */
  transaction<T>(work: (connection: Connection) => Promise<T>): Promise<T>;
}

/** A database, through the application's pool. */
export interface Dialect extends Connections {
  readonly schema: SchemaStore;
  /** Absent where the database cannot deliver notifications between processes. */
  announce?(notifications: readonly Notification[]): Promise<void>;
  openWorker(identity: WorkerIdentity): WorkerDialect;
}

/** A database, through the connections that a worker keeps to itself. `WorkerStore` says what each operation means. */
export interface WorkerDialect extends Connections {
  claim(request: ClaimRequest): Promise<ClaimResult>;
  walkGroups<Beside>(walk: GroupWalk, beside: (sql: Sql) => Columns): Promise<Beside & { groups: GroupHeads[] }>;
  heartbeat(claims: readonly ClaimRef[]): Promise<HeartbeatResult>;
  acknowledgingCommit?(claim: ClaimRef): AcknowledgingCommit;
  listen?(listener: Listener): void;
  isTransient(error: unknown): boolean;
  isLockTimeout(error: unknown): boolean;
  close(): Promise<void>;
}

/** Runs `work` in the caller's transaction, or else in one of our own. */
export function atomically<T>(
  connections: Connections,
  session: Session,
  work: (connection: Connection) => Promise<T>,
): Promise<T> {
  return session === 'autocommit' ? connections.transaction(work) : work(connections.in(session));
}

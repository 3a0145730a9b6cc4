// All that a database has to provide, beside a `Connection` and its `Sql`.
import type { Connections } from './connection';
import type { Notification } from './notifications';
import type { ClaimRef, ClaimRequest, ClaimResult, GroupHeads, GroupWalk, HeartbeatResult } from './records';
import type { Columns, Sql } from './sql';

/** A database, as it is reached through the application's pool. */
export interface Dialect extends Connections {
  readonly schema: SchemaStore;
  /** Absent where the database cannot deliver notifications between processes. */
  announce?(notifications: readonly Notification[]): Promise<void>;
  openWorker(identity: WorkerIdentity): WorkerDialect;
}

/** Creates and upgrades the tables. `version` and `migrate` reject if the server is too old. */
export interface SchemaStore {
  /** Resolves with 0 if there are no tables. A version that is newer than this code may be given as the code's own. */
  version(): Promise<number>;
  /** Applies the missing steps up to version `to`. Hosts that call it at the same time take turns. */
  migrate(to: number): Promise<void>;
  /** Rejects if the schema has the right version and still cannot be used, as after an incomplete restore. */
  verify(): Promise<void>;
  /** For tests: the schema's clock runs on from this instant, for every connection. With none, it is the real clock again. */
  setClock(at?: number): Promise<void>;
  /** For tests: empties every table but those that are marked `survivesClear`. */
  clear(): Promise<void>;
}

/** Who a worker is, and the times by which its connections must go. */
export interface WorkerIdentity {
  readonly instanceId: string;
  /** New for each start, which tells apart two processes that share an instance id. */
  readonly bootId: string;
  readonly lease: number;
  readonly queryTimeout: number;
  readonly pollInterval: number;
}

/** How many connections a worker keeps for its work. The renewal of leases has one more, so that it never has to wait. */
export const WORK_CONNECTIONS = 4;

/** How long a renewal may take. A renewal that hangs has to be given up while the lease leaves time for another. */
export function renewalTimeout({ queryTimeout, lease }: WorkerIdentity): number {
  return Math.min(queryTimeout, Math.max(Math.ceil(lease / 3), 2000));
}

export interface Listener {
  onNotification(notification: Notification): void;
  /** Listening has begun or resumed, so notifications may have been missed. */
  onConnected(): void;
  onError(error: unknown): void;
}

/** A SELECT that acknowledges a claim, to send with the COMMIT. If the claim is lost, it fails and nothing commits. */
export interface AcknowledgingCommit {
  readonly sql: string;
  meansLost(error: unknown): boolean;
}

/**
 * A database, as it is reached through the connections that a worker keeps to itself. Every statement runs under READ
 * COMMITTED, and rejects after `queryTimeout`.
 */
export interface WorkerDialect extends Connections {
  /**
   * Advances the ordering keys that were nudged, then takes due rows that are unclaimed or whose lease has expired. An
   * expired claim that was charged counts as an attempt, and gets an error of its own.
   */
  claim(request: ClaimRequest): Promise<ClaimResult>;
  /** Reads the first rows of groups, and locks none. The columns of `beside` are read once, in the same round trip. */
  walkGroups<Beside>(walk: GroupWalk, beside: (sql: Sql) => Columns): Promise<Beside & { groups: GroupHeads[] }>;
  /** Renews leases without waiting for any lock, and records that this worker is alive, with `details` as its JSON. */
  heartbeat(claims: readonly ClaimRef[], details: string): Promise<HeartbeatResult>;
  /** Absent where the client does not send its COMMIT as SQL. */
  acknowledgingCommit?(claim: ClaimRef): AcknowledgingCommit;
  /** Delivers notifications until `close`, and reconnects as needed. Absent where the database has none. */
  listen?(listener: Listener): void;
  /** Whether an error is the connection's or the server's, so that no single row can have caused it. */
  isTransient(error: unknown): boolean;
  /** Whether a statement gave up waiting for a lock. */
  isLockTimeout(error: unknown): boolean;
  /** Ends every connection and timer, without waiting for an answer from the database. */
  close(): Promise<void>;
}

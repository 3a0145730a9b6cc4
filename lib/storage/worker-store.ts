import type {
  ClaimRef,
  ClaimRequest,
  ClaimResult,
  Content,
  HeartbeatResult,
  Settlement,
  SettleResult,
} from './records';
import type { DueSchedules, DueSchedulesQuery, ScheduleAdvance } from './schedule-store';
import type { CallerTransaction, Signal } from './store';

export interface WorkerIdentity {
  readonly instanceId: string;
  /** New for each start, which tells apart two processes that share an instance id. */
  readonly bootId: string;
  /** JSON that describes the worker to operators. */
  readonly details: string;
  readonly lease: number;
  readonly queryTimeout: number;
  readonly pollInterval: number;
}

export interface Listener {
  onSignal(signal: Signal): void;
  /** Listening has begun or resumed, and signals may have been missed. */
  onConnected(): void;
  onError(error: unknown): void;
}

/** SQL that acknowledges a claim and commits, in one round trip. If the claim is lost, it fails and commits nothing. */
export interface AcknowledgingCommit {
  readonly sql: string;
  meansLost(error: unknown): boolean;
}

/**
 * What a worker does, on connections of its own, so that it goes on when the application's pool is exhausted.
 * Every statement runs under READ COMMITTED and rejects after `queryTimeout`.
 */
export interface WorkerStore {
  /** The level to ask for when a handler's transaction begins, if the default is not READ COMMITTED already. */
  readonly handlerIsolation: 'READ COMMITTED' | undefined;
  /** Whether the database can deliver signals between processes. */
  readonly canListen: boolean;
  /**
   * Advances the ordering keys that were nudged, then takes due rows that are unclaimed or whose lease has expired.
   * An expired claim that was charged counts as an attempt, and gets an error of its own.
   */
  claim(request: ClaimRequest): Promise<ClaimResult>;
  /** Makes a crash from here on count against the claim. Resolves with whether it is still ours. */
  charge(claim: ClaimRef): Promise<boolean>;
  readContent(id: string): Promise<Content | undefined>;
  /** Applies each settlement whose token still matches. In a handler's transaction, a freeze holds locks for a lease. */
  settle(settlements: readonly Settlement[], transaction?: CallerTransaction): Promise<SettleResult[]>;
  /** Undefined where TypeORM does not send its COMMIT as SQL. */
  acknowledgingCommit?(claim: ClaimRef): AcknowledgingCommit;
  /** Renews leases without waiting for any lock or for other work, and records that this instance is alive. */
  heartbeat(claims: readonly ClaimRef[]): Promise<HeartbeatResult>;
  /** Expires, and fences off, every claim left under this instance id. */
  recoverOwn(): Promise<void>;
  /** Gives back, uncharged, whatever a claim took whose answer never came. */
  abandon(token: string): Promise<void>;
  /** Takes the `key` off a contended message, waiting briefly for its lock. Resolves with whether it did. */
  dropKey(id: string): Promise<boolean>;
  /** Cancels requested messages that no worker holds, and deletes requests that came too late. */
  sweepCancelRequests(): Promise<void>;
  /** Deletes up to `limit` messages that finished more than `age` ago and block no key. Resolves with how many. */
  purge(stream: string, age: number, limit: number): Promise<number>;
  dueSchedules(query: DueSchedulesQuery): Promise<DueSchedules>;
  /** Moves on each schedule that is unchanged and unlocked, and writes its jobs. Resolves with the ids that moved. */
  advanceSchedules(advances: readonly ScheduleAdvance[]): Promise<string[]>;
  /** Delivers signals until `close`, reconnecting as needed. */
  listen(listener: Listener): void;
  /** Whether an error is the connection's or the server's, so that no one row can have caused it. */
  isTransient(error: unknown): boolean;
  /** Removes this instance from the list of live ones. */
  retire(): Promise<void>;
  /** Ends every connection and timer, without waiting for an answer from the database. */
  close(): Promise<void>;
}

import { randomUUID } from 'node:crypto';
import { pausedStreams } from './admin-reads';
import { sweepCancelRequests } from './cancel';
import { countCrashes } from './crashes';
import { atomically, type Columns, type Connection, type Connections, type WorkerDialect } from './dialect';
import { advanceSchedules, dueSchedules } from './due-schedules';
import { writeWhileClaimed } from './fenced';
import { lockUnfinished } from './locks';
import { Purge, purgeExpired } from './purge';
import {
  isPlainSuccess,
  type ClaimedMessage,
  type ClaimRef,
  type ClaimRequest,
  type ClaimResult,
  type Content,
  type GroupHeads,
  type GroupWalk,
  type HeartbeatResult,
  type Settlement,
  type SettleResult,
} from './records';
import { abandon, forgetDeadInstances, recoverOwn } from './recover';
import type { DueSchedules, DueSchedulesQuery, ScheduleAdvance } from './schedule-store';
import { acknowledge, applySettlements } from './settle';
import type { Sql } from './sql';
import type { Notification } from './store';
import type { OpenTransaction } from './transaction';
import { applyChanges, remove, update, writeRows } from './writer';

/** How long a message must have been due before a worker takes its `key` away. */
export const CONTENDED_AFTER_MS = 1000;
/** The most such messages that one claim reports. */
export const MAX_CONTENDED = 20;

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

/** How many connections a worker keeps for all but its renewals, which have one more. */
export const WORK_CONNECTIONS = 4;

/** A renewal that hangs has to be given up while there is still time for another. */
export function renewalTimeout({ queryTimeout, lease }: WorkerIdentity): number {
  return Math.min(queryTimeout, Math.max(Math.ceil(lease / 3), 2000));
}

export interface Listener {
  onNotification(notification: Notification): void;
  /** Listening has begun or resumed, and notifications may have been missed. */
  onConnected(): void;
  onError(error: unknown): void;
}

/** A SELECT that acknowledges a claim, to send with the COMMIT. If the claim is lost, it fails and nothing commits. */
export interface AcknowledgingCommit {
  readonly sql: string;
  meansLost(error: unknown): boolean;
}

/**
 * What a worker does, on connections of its own, so that it goes on when the application's pool is exhausted.
 * Every statement runs under READ COMMITTED and rejects after `queryTimeout`.
 */
export class WorkerStore {
  /** Whether the database can deliver notifications between processes. */
  readonly canListen: boolean;
  /** Undefined where TypeORM does not send its COMMIT as SQL. */
  readonly acknowledgingCommit?: (claim: ClaimRef) => AcknowledgingCommit;
  /** For the statements of a feature. */
  readonly connections: Connections;
  private readonly autocommit: Connection;
  private readonly purges: Purge;

  constructor(
    private readonly dialect: WorkerDialect,
    private readonly identity: WorkerIdentity,
  ) {
    this.canListen = dialect.listen !== undefined;
    this.acknowledgingCommit = dialect.acknowledgingCommit?.bind(dialect);
    this.connections = dialect;
    this.autocommit = dialect.in('autocommit');
    this.purges = new Purge(dialect);
  }

  /**
   * Advances the ordering keys that were nudged, then takes due rows that are unclaimed or whose lease has expired.
   * An expired claim that was charged counts as an attempt, and gets an error of its own.
   */
  claim(request: ClaimRequest): Promise<ClaimResult> {
    request.onDoubt?.(true);
    return this.dialect.claim(request);
  }

  /** By id, how many earlier attempts of each message vanished with their worker. */
  countCrashes(messages: readonly Pick<ClaimedMessage, 'id' | 'attempts'>[]): Promise<Map<string, number>> {
    return countCrashes(this.autocommit, messages);
  }

  /** A claim of nothing, which still gives heads to the ordering keys that were nudged. */
  serveNudges(stream: string): Promise<ClaimResult> {
    return this.claim({ stream, types: [], limit: 0, charged: 0, token: randomUUID(), inlineLength: 0 });
  }

  /** Reads the first rows of groups, and locks none. The columns of `beside` are read once, in the same round trip. */
  walkGroups<Beside>(walk: GroupWalk, beside: (sql: Sql) => Columns): Promise<Beside & { groups: GroupHeads[] }> {
    return this.dialect.walkGroups(walk, beside);
  }

  /** Makes a crash from here on count against the claims. Resolves with whether all are still ours. */
  async charge(...claims: ClaimRef[]): Promise<boolean> {
    const charges = claims.map((claim) => ({ claim, changes: [{ kind: 'charge', id: claim.id } as const] }));
    return !(await this.dialect.transaction((connection) => writeWhileClaimed(connection, charges))).includes(false);
  }

  /** By id. A message whose body is missing has no entry. */
  async readContents(ids: readonly string[]): Promise<Map<string, Content>> {
    const rows = await this.autocommit.select<Content & { id: string }>(
      (sql) => `SELECT b.id, ${sql.json('b.payload')} AS payload, ${sql.json('b.metadata')} AS metadata,
          ${sql.json('b.extras')} AS extras
        FROM ${sql.lookup('body', 'b', 'committed')} WHERE ${sql.among('b.id', 'id', ids)}`,
    );
    return new Map(rows.map(({ id, ...content }) => [id, content]));
  }

  /** Applies each settlement whose token still matches. In a handler's transaction, a freeze holds locks for a lease. */
  settle(settlements: readonly Settlement[], transaction?: OpenTransaction): Promise<SettleResult[]> {
    const session = transaction ?? 'autocommit';
    if (settlements.every(isPlainSuccess)) return acknowledge(this.dialect.in(session), settlements);
    return atomically(this.dialect, session, (connection) => applySettlements(connection, settlements));
  }

  /** Renews leases without waiting for any lock or for other work, and records that this instance is alive. */
  heartbeat(claims: readonly ClaimRef[]): Promise<HeartbeatResult> {
    return this.dialect.heartbeat(claims);
  }

  /** The ids of the messages that this instance holds and that someone has asked to cancel. Renews and locks nothing. */
  async cancelRequests(): Promise<string[]> {
    const rows = await this.autocommit.select<{ id: string }>((sql) => {
      const isOurs = sql.equals('p.owner', this.identity.instanceId);
      return `SELECT DISTINCT r.message_id AS id FROM ${sql.scan('cancel_request', 'r', 'unlocked')}
        WHERE (SELECT 1 FROM ${sql.lookup('pending', 'p', 'dirty')} WHERE p.id = r.message_id AND ${isOurs}) = 1`;
    });
    return rows.map(({ id }) => id);
  }

  pausedStreams(): Promise<string[]> {
    return pausedStreams(this.autocommit);
  }

  /**
   * The lease of the latest worker with this instance id that did not retire, and the database's time. Finding that
   * worker's claims reads the whole backlog, which other starts are spared: a worker registers before its first claim.
   */
  async findPredecessor(): Promise<{ lease: number; now: number } | undefined> {
    const [latest] = await this.autocommit.select<{ lease: number; now: number }>(
      (
        sql,
      ) => `SELECT ${sql.millis('i.live_until')} - ${sql.millis('i.seen_at')} AS lease, ${sql.wholeMillis(sql.now)} AS "now"
        FROM ${sql.scan('instance', 'i', 'dirty')} WHERE ${sql.equals('i.instance_id', this.identity.instanceId)}
        ORDER BY i.seen_at DESC`,
    );
    return latest;
  }

  forgetDeadInstances(): Promise<void> {
    return forgetDeadInstances(this.dialect);
  }

  /** Expires, and fences off, the claims left under this instance id: all, or those whose lease ends by an instant. */
  recoverOwn(endingBy?: number): Promise<void> {
    return recoverOwn(this.dialect, this.identity.instanceId, endingBy);
  }

  /** Gives back, uncharged, whatever a claim took whose answer never came. */
  abandon(token: string): Promise<void> {
    return abandon(this.dialect, token);
  }

  /** Takes the `key` off a contended message, waiting briefly for its lock. Resolves with whether it did. */
  async dropKey(id: string): Promise<boolean> {
    try {
      return await this.dialect.transaction(async (connection) => {
        const [message] = await lockUnfinished(connection, (sql) => ({
          rows: [id],
          where: `t."key" IS NOT NULL AND t.available_at <= ${sql.value('fromNow', -CONTENDED_AFTER_MS)}`,
          ifLocked: 'waitBriefly',
        }));
        if (message) await applyChanges(connection, [{ kind: 'dropKey', id }]);
        return message !== undefined;
      });
    } catch (error) {
      if (this.dialect.isLockTimeout(error)) return false;
      throw error;
    }
  }

  /** Cancels requested messages that no worker holds, and deletes requests that came too late. */
  sweepCancelRequests(): Promise<void> {
    return sweepCancelRequests(this.dialect);
  }

  /** Deletes up to `limit` messages that finished more than `age` ago and block no key. Resolves with how many. */
  purge(stream: string, age: number, limit: number): Promise<number> {
    return this.purges.nextBatch(stream, age, limit);
  }

  /** Deletes up to `limit` idempotency keys whose window has passed. Resolves with how many. */
  purgeKeys(limit: number): Promise<number> {
    return purgeExpired(this.dialect, 'idempotency_key', limit);
  }

  dueSchedules(query: DueSchedulesQuery): Promise<DueSchedules> {
    return dueSchedules(this.autocommit, query);
  }

  /** Moves on each schedule that is unchanged and unlocked, and writes its jobs. Resolves with the ids that moved. */
  advanceSchedules(advances: readonly ScheduleAdvance[]): Promise<string[]> {
    return this.dialect.transaction((connection) => advanceSchedules(connection, advances));
  }

  /** Delivers notifications until `close`, reconnecting as needed. */
  listen(listener: Listener): void {
    this.dialect.listen?.(listener);
  }

  /** Whether an error is the connection's or the server's, so that no one row can have caused it. */
  isTransient(error: unknown): boolean {
    return this.dialect.isTransient(error);
  }

  /** Whether a statement gave up waiting for a lock. */
  isLockTimeout(error: unknown): boolean {
    return this.dialect.isLockTimeout(error);
  }

  /** Tells operators that this instance claims nothing more. */
  markStopping(): Promise<void> {
    const details = JSON.stringify({ ...(JSON.parse(this.identity.details) as object), stopping: true });
    return writeRows(this.autocommit, [update('instance', { boot_id: this.identity.bootId, details })]);
  }

  /** Removes this instance from the list of live ones. */
  retire(): Promise<void> {
    return writeRows(this.autocommit, [remove('instance', { boot_id: this.identity.bootId })]);
  }

  /** Ends every connection and timer, without waiting for an answer from the database. */
  close(): Promise<void> {
    return this.dialect.close();
  }
}

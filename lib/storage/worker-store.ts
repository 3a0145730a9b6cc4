import { randomUUID } from 'node:crypto';
import { applyChanges } from './apply-changes';
import { atomically, type Connection } from './connection';
import type { WorkerDialect, WorkerIdentity } from './dialect';
import { lockUnfinished } from './locks';
import {
  CONTENDED_AFTER_MS,
  isPlainSuccess,
  type ClaimRef,
  type ClaimRequest,
  type ClaimResult,
  type Content,
  type HeartbeatResult,
  type Settlement,
  type SettleResult,
} from './records';
import { acknowledge, applySettlements } from './settle';
import type { OpenTransaction } from './transaction';
import { writeRows } from './write-rows';
import { writeWhileClaimed } from './write-while-claimed';
import { remove, update } from './writes';

/**
 * What one worker does with its claims, from the claim to the settlement. It uses connections of its own, so that it goes
 * on when the application's pool is exhausted.
 */
export class WorkerStore {
  /** The worker's own connections, on which its features and its maintenance send their statements too. */
  readonly connections: WorkerDialect;
  /** How the worker describes itself to operators and to other workers. Set it before the first heartbeat. */
  private details = '{}';
  private readonly autocommit: Connection;

  constructor(
    dialect: WorkerDialect,
    readonly identity: WorkerIdentity,
  ) {
    this.connections = dialect;
    this.autocommit = dialect.in('autocommit');
  }

  /** Whether the database can deliver notifications between processes. */
  get canListen(): boolean {
    return this.connections.listen !== undefined;
  }

  /** Takes due messages, as {@link WorkerDialect.claim} describes. */
  claim(request: ClaimRequest): Promise<ClaimResult> {
    request.onDoubt?.(true);
    return this.connections.claim(request);
  }

  /** Makes a claim of nothing, which still gives heads to the ordering keys that were nudged. */
  serveNudges(stream: string): Promise<ClaimResult> {
    return this.claim({ stream, types: [], limit: 0, charged: 0, token: randomUUID(), inlineLength: 0 });
  }

  /** Makes a crash from now on count as an attempt of these messages. Resolves with whether all the claims still hold. */
  async charge(...claims: ClaimRef[]): Promise<boolean> {
    const charges = claims.map((claim) => ({ claim, changes: [{ kind: 'charge', id: claim.id } as const] }));
    const isHeld = await this.connections.transaction((connection) => writeWhileClaimed(connection, charges));
    return !isHeld.includes(false);
  }

  /** Reads the content that a claim has left out, by id. A message whose body is missing has no entry. */
  async readContents(ids: readonly string[]): Promise<Map<string, Content>> {
    const rows = await this.autocommit.select<Content & { id: string }>(
      (sql) => `SELECT b.id, ${sql.json('b.payload')} AS payload, ${sql.json('b.metadata')} AS metadata,
          ${sql.json('b.extras')} AS extras
        FROM ${sql.lookup('body', 'b')} WHERE ${sql.among('b.id', 'id', ids)}`,
    );
    return new Map(rows.map(({ id, ...content }) => [id, content]));
  }

  /**
   * Applies each settlement whose token still matches, by itself or in a handler's transaction. If the process freezes in
   * that transaction afterwards, the server frees the messages' locks after one lease.
   */
  settle(settlements: readonly Settlement[], transaction?: OpenTransaction): Promise<SettleResult[]> {
    const session = transaction ?? 'autocommit';
    if (settlements.every(isPlainSuccess)) return acknowledge(this.connections.in(session), settlements);
    return atomically(this.connections, session, (connection) => applySettlements(connection, settlements));
  }

  /** Sets what the heartbeat writes into this worker's row of `instance`. */
  describe(details: object): void {
    this.details = JSON.stringify(details);
  }

  /** Renews the leases of these claims, and records that this worker is alive. */
  heartbeat(claims: readonly ClaimRef[]): Promise<HeartbeatResult> {
    return this.connections.heartbeat(claims, this.details);
  }

  /** The ids of the messages that this worker holds and that someone has asked to cancel. It locks nothing. */
  async cancelRequests(): Promise<string[]> {
    const rows = await this.autocommit.select<{ id: string }>((sql) => {
      const isOurs = sql.equals('p.owner', this.identity.instanceId);
      return `SELECT DISTINCT r.message_id AS id FROM ${sql.scan('cancel_request', 'r', 'background')}
        WHERE (SELECT 1 FROM ${sql.lookup('pending', 'p', 'candidates')} WHERE p.id = r.message_id AND ${isOurs}) = 1`;
    });
    return rows.map(({ id }) => id);
  }

  /**
   * Takes the `key` off a contended message, so that callers stop locking it and a claim can take it. It waits briefly for
   * the lock, and resolves with whether it got it.
   */
  async dropKey(id: string): Promise<boolean> {
    try {
      return await this.connections.transaction(async (connection) => {
        const [message] = await lockUnfinished(connection, (sql) => ({
          rows: [id],
          where: `t."key" IS NOT NULL AND t.available_at <= ${sql.value('fromNow', -CONTENDED_AFTER_MS)}`,
          ifLocked: 'waitBriefly',
        }));
        if (message) await applyChanges(connection, [{ kind: 'dropKey', id }]);
        return message !== undefined;
      });
    } catch (error) {
      if (this.connections.isLockTimeout(error)) return false;
      throw error;
    }
  }

  /** Changes some of the details that {@link describe} has set, and stores them at once. */
  updateDetails(changes: object): Promise<void> {
    const details = JSON.stringify({ ...(JSON.parse(this.details) as object), ...changes });
    return writeRows(this.autocommit, [update('instance', { boot_id: this.identity.bootId, details })]);
  }

  /** Removes this worker from the list of live ones. */
  deregister(): Promise<void> {
    return writeRows(this.autocommit, [remove('instance', { boot_id: this.identity.bootId })]);
  }
}

import type {
  ClaimedMessage,
  ClaimRef,
  ClaimRequest,
  ClaimResult,
  Content,
  HeartbeatResult,
  Settlement,
  SettleResult,
} from '../../storage/records';
import type { DueSchedules, DueSchedulesQuery, ScheduleAdvance } from '../../storage/schedule-store';
import type { CallerTransaction } from '../../storage/store';
import type { AcknowledgingCommit, Listener, WorkerIdentity, WorkerStore } from '../../storage/worker-store';
import { uuidArray } from './arrays';
import type { Database } from './database';
import { PostgresListener } from './listener';
import { advanceSchedules, dueSchedules } from './schedules';
import { acknowledgingCommit, applySettlements } from './settle';
import { WorkerPool } from './worker-pool';

const WORK_CONNECTIONS = 4;
/** SQLSTATE classes: connection, authorisation, rollback, resources, operator intervention, read-only standby. */
const TRANSIENT_STATE = /^(08|28|3D|40|53|57P|25006)/;

export class PostgresWorkerStore implements WorkerStore {
  readonly canListen = true;
  private readonly work: WorkerPool;
  private readonly renewals: WorkerPool;
  private listener?: PostgresListener;

  private constructor(
    private readonly db: Database,
    private readonly identity: WorkerIdentity,
  ) {
    const { queryTimeout, lease } = identity;
    this.work = new WorkerPool(db, WORK_CONNECTIONS, queryTimeout, 10_000, lease);
    // A renewal that hangs has to be given up while there is still time for another.
    this.renewals = new WorkerPool(db, 1, Math.min(queryTimeout, Math.max(Math.ceil(lease / 3), 2000)), 0, lease);
  }

  static async open(db: Database, identity: WorkerIdentity): Promise<PostgresWorkerStore> {
    const store = new PostgresWorkerStore(db, identity);
    try {
      const level = await store.value<string>(`current_setting('default_transaction_isolation')`);
      store.work.overridesIsolation = store.renewals.overridesIsolation = level !== 'read committed';
      return store;
    } catch (error) {
      await store.close();
      throw error;
    }
  }

  /** Under a stricter level, the acknowledgement would conflict with every renewal since the transaction began. */
  get handlerIsolation(): 'READ COMMITTED' | undefined {
    const { isolationLevel } = this.db.dataSource.options as { isolationLevel?: string };
    return this.work.overridesIsolation || isolationLevel ? 'READ COMMITTED' : undefined;
  }

  async claim(request: ClaimRequest): Promise<ClaimResult> {
    const rows = await this.work.query<ClaimedMessage>(
      `SELECT * FROM ${this.db.schema}.claim($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
      [
        request.stream,
        request.types.map(({ name }) => name),
        request.types.map(({ limit }) => limit),
        request.limit,
        request.charged,
        request.token,
        this.identity.instanceId,
        this.identity.lease,
        request.inlineLength,
        request.cursor ?? null,
      ],
    );
    const summary = JSON.parse(rows[0]!.payload!) as Omit<ClaimResult, 'messages'>;
    return { ...summary, messages: rows.slice(1) };
  }

  async charge({ id, token }: ClaimRef): Promise<boolean> {
    const sql = `UPDATE ${this.db.schema}.pending SET charged = true WHERE id = $1 AND token = $2 RETURNING 1`;
    return (await this.work.query(sql, [id, token])).length > 0;
  }

  async readContent(id: string): Promise<Content | undefined> {
    const sql = `SELECT payload::text, metadata::text, extras::text FROM ${this.db.schema}.body WHERE id = $1`;
    return (await this.work.query<Content>(sql, [id]))[0];
  }

  settle(settlements: readonly Settlement[], transaction?: CallerTransaction): Promise<SettleResult[]> {
    const { db, work, identity } = this;
    if (transaction) return applySettlements(db, db.in(transaction), settlements, identity.lease);
    return work.overridesIsolation || settlements.some(({ followUp }) => followUp)
      ? work.transaction((query) => applySettlements(db, query, settlements, null))
      : applySettlements(db, work.query, settlements, null);
  }

  acknowledgingCommit(claim: ClaimRef): AcknowledgingCommit {
    return acknowledgingCommit(this.db, claim);
  }

  async heartbeat(claims: readonly ClaimRef[]): Promise<HeartbeatResult> {
    const { bootId, instanceId, details, lease } = this.identity;
    const [row] = await this.renewals.query<{ result: string }>(
      `SELECT ${this.db.schema}.heartbeat($1, $2, $3, $4, $5, $6)::text AS result`,
      [bootId, instanceId, details, lease, uuidArray(claims.map((c) => c.id)), uuidArray(claims.map((c) => c.token))],
    );
    return JSON.parse(row!.result) as HeartbeatResult;
  }

  async recoverOwn(): Promise<void> {
    const { schema } = this.db;
    // A row that is locked is being settled by a frozen predecessor, and is left to its lease.
    await this.work.query(
      `WITH forgotten AS (DELETE FROM ${schema}.instance WHERE live_until < ${schema}.now() - interval '1 day')
       UPDATE ${schema}.pending SET token = gen_random_uuid(), lease_until = '-infinity'
       WHERE id = ANY (ARRAY(SELECT id FROM ${schema}.pending WHERE owner = $1 FOR UPDATE SKIP LOCKED))`,
      [this.identity.instanceId],
    );
  }

  async abandon(token: string): Promise<void> {
    await this.work.query(
      `UPDATE ${this.db.schema}.pending
       SET token = NULL, owner = NULL, lease_until = NULL, charged = false, attempts = attempts - 1 WHERE token = $1`,
      [token],
    );
  }

  dropKey(id: string): Promise<boolean> {
    return this.value(`${this.db.schema}.drop_key($1)`, [id]);
  }

  async sweepCancelRequests(): Promise<void> {
    await this.value(`${this.db.schema}.sweep_cancel_requests()`);
  }

  purge(stream: string, age: number, limit: number): Promise<number> {
    return this.value(`${this.db.schema}.purge($1, $2, $3)`, [stream, age, limit]);
  }

  dueSchedules(query: DueSchedulesQuery): Promise<DueSchedules> {
    return dueSchedules(this.db, this.work.query, query);
  }

  advanceSchedules(advances: readonly ScheduleAdvance[]): Promise<string[]> {
    return this.work.transaction((query) => advanceSchedules(this.db, query, advances));
  }

  listen(listener: Listener): void {
    const pingInterval = Math.min(Math.max(5 * this.identity.pollInterval, 500), 10_000);
    this.listener = new PostgresListener(this.db, pingInterval, listener);
  }

  isTransient(error: unknown): boolean {
    const { severity, code = '' } = error as { severity?: string; code?: string };
    return severity === undefined || TRANSIENT_STATE.test(code);
  }

  async retire(): Promise<void> {
    await this.work.query(`DELETE FROM ${this.db.schema}.instance WHERE boot_id = $1`, [this.identity.bootId]);
  }

  async close(): Promise<void> {
    await Promise.all([this.listener?.close(), this.work.close(), this.renewals.close()]);
  }

  private async value<T>(expression: string, parameters?: unknown[]): Promise<T> {
    const [row] = await this.work.query<{ value: T }>(`SELECT ${expression} AS value`, parameters);
    return row!.value;
  }
}

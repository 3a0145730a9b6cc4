import type {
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
import type { WorkerIdentity, WorkerStore } from '../../storage/worker-store';
import { MAX_TIMER_MS } from '../../core/duration';
import { sweepSql } from './cancel';
import { claim } from './claim';
import type { Database, Parameters } from './database';
import { hasNumber, isTransient, LOCK_TIMEOUT } from './errors';
import { heartbeat } from './heartbeat';
import { readsSnapshots } from './ordering';
import { advanceSchedules, dueSchedules } from './schedules';
import { applySettlements, fitOneBatch } from './settle';
import { asId, declareNow, ID, NEW_TOKEN, plus, TAKE } from './sql';
import { WorkerPool } from './worker-pool';

const WORK_CONNECTIONS = 4;

export class MssqlWorkerStore implements WorkerStore {
  readonly canListen = false;
  /** Always asked for, since the DataSource may name another level as its default. */
  readonly handlerIsolation = 'READ COMMITTED';
  readonly isTransient = isTransient;
  private readonly work: WorkerPool;
  private readonly renewals: WorkerPool;
  private readsSnapshots = false;

  private constructor(
    private readonly db: Database,
    private readonly identity: WorkerIdentity,
  ) {
    const { queryTimeout, lease } = identity;
    this.work = new WorkerPool(db, WORK_CONNECTIONS, queryTimeout, 10_000);
    // A renewal that hangs has to be given up while there is still time for another.
    this.renewals = new WorkerPool(db, 1, Math.min(queryTimeout, Math.max(Math.ceil(lease / 3), 2000)), MAX_TIMER_MS);
  }

  static async open(db: Database, identity: WorkerIdentity): Promise<MssqlWorkerStore> {
    const store = new MssqlWorkerStore(db, identity);
    try {
      store.readsSnapshots = await readsSnapshots(store.work.query);
      return store;
    } catch (error) {
      await store.close();
      throw error;
    }
  }

  claim(request: ClaimRequest): Promise<ClaimResult> {
    return claim(this.db.schema, this.work, this.identity, request);
  }

  async charge({ id, token }: ClaimRef): Promise<boolean> {
    const sql = `UPDATE p SET charged = 1 FROM ${this.db.schema}.pending p WITH (ROWLOCK, FORCESEEK)
      WHERE p.id = ${asId('@id')} AND p.token = ${asId('@token')};`;
    return (await this.count(sql, { id, token })) > 0;
  }

  async readContent(id: string): Promise<Content | undefined> {
    const sql = `SELECT payload, metadata, extras FROM ${this.db.schema}.body WHERE id = ${asId('@id')};`;
    return (await this.work.commitThenRead<Content>('', sql, { id }))[0];
  }

  settle(settlements: readonly Settlement[], transaction?: CallerTransaction): Promise<SettleResult[]> {
    const { db, work } = this;
    if (transaction) return applySettlements(db, db.in(transaction), settlements);
    return fitOneBatch(settlements)
      ? applySettlements(db, work.query, settlements)
      : work.transaction((query) => applySettlements(db, query, settlements));
  }

  heartbeat(claims: readonly ClaimRef[]): Promise<HeartbeatResult> {
    return heartbeat(this.db.schema, this.renewals, this.identity, claims, this.readsSnapshots);
  }

  async recoverOwn(): Promise<void> {
    const { schema } = this.db;
    // A row that is locked is being settled by a frozen predecessor, and is left to its lease.
    await this.work.query(
      `${declareNow(schema)}
       ${this.find('owner = @owner')}
       DELETE i FROM ${schema}.instance i WITH (${TAKE}) WHERE i.live_until < DATEADD(day, -1, @now);
       UPDATE p SET token = ${NEW_TOKEN}, lease_until = CAST('0001-01-01' AS datetime2(6))
       FROM ${schema}.pending p WITH (${TAKE}, FORCESEEK) WHERE p.id IN (SELECT id FROM @found) AND p.owner = @owner;`,
      { owner: this.identity.instanceId },
    );
  }

  async abandon(token: string): Promise<void> {
    const { schema } = this.db;
    await this.work.query(
      `${this.find(`token = ${asId('@token')}`)}
       UPDATE p SET token = NULL, owner = NULL, lease_until = NULL, charged = 0, attempts = p.attempts - 1
       FROM ${schema}.pending p WITH (ROWLOCK, FORCESEEK)
       WHERE p.id IN (SELECT id FROM @found) AND p.token = ${asId('@token')};`,
      { token },
    );
  }

  async dropKey(id: string): Promise<boolean> {
    const { schema } = this.db;
    const sql = `SET LOCK_TIMEOUT 1000; ${declareNow(schema)}
      UPDATE p SET [key] = NULL FROM ${schema}.pending p WITH (ROWLOCK, FORCESEEK)
      WHERE p.id = ${asId('@id')} AND p.[key] IS NOT NULL AND p.available_at <= DATEADD(second, -1, @now);`;
    try {
      return (await this.count(sql, { id })) > 0;
    } catch (error) {
      if (hasNumber(error, [LOCK_TIMEOUT])) return false;
      throw error;
    }
  }

  async sweepCancelRequests(): Promise<void> {
    await this.work.query(sweepSql(this.db.schema));
  }

  async purge(stream: string, age: number, limit: number): Promise<number> {
    const { schema } = this.db;
    const isOld = 'o.finished_at < @before AND o.blocks_key IS NULL';
    const [row] = await this.work.query<{ count: number }>(
      `${declareNow(schema)}
       DECLARE @before datetime2(6);
       DECLARE @old TABLE (id ${ID} PRIMARY KEY);
       DECLARE @gone TABLE (id ${ID} PRIMARY KEY);
       SET @before = ${plus('@now', '@back')};
       INSERT INTO @old SELECT TOP (@limit) o.id FROM ${schema}.outcome o WITH (${TAKE})
       WHERE o.stream = @stream AND ${isOld} ORDER BY o.finished_at;
       DELETE o OUTPUT deleted.id INTO @gone FROM ${schema}.outcome o WITH (${TAKE}, FORCESEEK)
       WHERE o.id IN (SELECT id FROM @old) AND ${isOld};
       DELETE e FROM ${schema}.attempt_error e WITH (ROWLOCK, FORCESEEK) WHERE e.message_id IN (SELECT id FROM @gone);
       DELETE b FROM ${schema}.body b WITH (ROWLOCK, FORCESEEK) WHERE b.id IN (SELECT id FROM @gone);
       SELECT COUNT(*) AS count FROM @gone;`,
      { stream, back: -age, limit },
    );
    return row!.count;
  }

  dueSchedules(query: DueSchedulesQuery): Promise<DueSchedules> {
    return dueSchedules(this.db, this.work.query, query);
  }

  advanceSchedules(advances: readonly ScheduleAdvance[]): Promise<string[]> {
    return this.work.transaction((query) => advanceSchedules(this.db, query, advances));
  }

  listen(): void {}

  async retire(): Promise<void> {
    const sql = `DELETE FROM ${this.db.schema}.instance WHERE boot_id = ${asId('@bootId')};`;
    await this.work.query(sql, { bootId: this.identity.bootId });
  }

  async close(): Promise<void> {
    this.work.close();
    this.renewals.close();
  }

  /** Fills `@found`. No index leads to an owner or a token, and a scan with locks would meet every open transaction. */
  private find(condition: string): string {
    return `DECLARE @found TABLE (id ${ID});
      INSERT INTO @found SELECT id FROM ${this.db.schema}.pending WITH (READUNCOMMITTED) WHERE ${condition};`;
  }

  /** Resolves with how many rows the last statement changed. */
  private async count(sql: string, parameters: Parameters): Promise<number> {
    const [row] = await this.work.query<{ count: number }>(`${sql} SELECT @@ROWCOUNT AS count;`, parameters);
    return row!.count;
  }
}

// A claim must take the first due rows of a stream, and wait for no other worker. In InnoDB, a locking read through a
// secondary index also locks rows that it only looks at, which other workers would then skip. So a claim searches with
// no lock, and then locks the rows that it chose by their primary keys, with SKIP LOCKED.
//
// The invariant is that a row is claimed only if it was still claimable once it was locked. The search only makes
// suggestions.
//
// For example, two workers each want 10 messages, and both find the same first 10. The first locks them all. The second
// locks none, so it searches again to a depth of 40, and locks the next 10.
import { WORKER_LOST } from '../../lifecycle/recover';
import type { WorkerIdentity } from '../../storage/dialect';
import {
  MAX_CONTENDED,
  type Choice,
  type ClaimedMessage,
  type ClaimRequest,
  type ClaimResult,
} from '../../storage/records';
import { insert } from '../../storage/writes';
import { slices } from '../../support/batch-queue';
import { CLAIMABLE, inOrder, type DueRow, type Lanes } from './lanes';
import { MAX_LIST, withFreeKeys } from './locks';
import { findNudgesSql, RELEASE_KEY_LOCKS, takeNudges } from './ordering';
import { list, literal, millis, text, type MysqlSql } from './sql';
import { query, type OwnTransaction } from './transaction';
import { writeSql } from './writes';

/** Each search reads four times as far as the one before, to get past rows that others have locked. */
const MAX_SEARCHES = 8;

interface LockedRow extends Pick<DueRow, 'id' | 'type' | 'urgency' | 'dueAt'> {
  readonly attempts: number;
  readonly charged: boolean;
  readonly recovered: boolean;
  readonly token: string | null;
  readonly owner: string | null;
  readonly keyId: string | null;
  readonly isOrdered: number;
}

type BodyRow = Omit<ClaimedMessage, 'type' | 'attempts' | 'recovered' | 'ordered' | 'cancelRequested' | 'deferred'> & {
  readonly requests: number;
  readonly length: number;
};

/** Stands in for a body row that is missing, so that the claim still returns the message. */
const NO_BODY = {
  createdAt: null,
  scheduledAt: null,
  retry: null,
  payload: null,
  metadata: null,
  extras: null,
  entityId: null,
  userId: null,
  tenantId: null,
  correlationId: null,
  requests: 0,
  length: 0,
};

/**
 * One claim. If no other worker competes, it takes three round trips: one to find rows, one to lock them by their ids,
 * and one to commit and read their bodies.
 */
export class ClaimTransaction {
  private readonly taken: LockedRow[] = [];
  private readonly contended: string[] = [];
  private more = false;

  constructor(
    private readonly transaction: OwnTransaction,
    private readonly sql: MysqlSql,
    private readonly lanes: Lanes,
    private readonly identity: WorkerIdentity,
    private readonly request: ClaimRequest,
  ) {}

  async run(): Promise<ClaimResult> {
    const { transaction, sql, request } = this;
    const { stream, limit, choice } = request;
    const types = choice || limit === 0 ? [] : request.types.filter((type) => type.limit > 0);
    const [pause, nudges, firstSearch] = await transaction.readBeforeBegin([
      `SELECT 1 AS one FROM ${sql.name('paused_stream')} WHERE stream = ${text(stream)}`,
      findNudgesSql(sql, stream),
      ...(types.length > 0 ? [this.lanes.firstSearch(types, this.depth(0))] : []),
    ]);
    if (pause!.rows.length > 0) return { messages: [], paused: true, more: false, contended: [] };

    const hasNudges = nudges!.rows.length > 0;
    if (hasNudges) this.more = await takeNudges(transaction, sql, stream, nudges!.rows);
    const wasOutrun = choice !== undefined && !(await this.takeChosen(choice));
    if (types.length > 0) await this.takeDue(types, hasNudges ? undefined : (firstSearch!.rows as DueRow[]));

    const messages = await this.commit(hasNudges ? [RELEASE_KEY_LOCKS] : []);
    const contended = this.contended.slice(0, MAX_CONTENDED);
    return { messages, paused: false, more: this.more || wasOutrun, contended, ...(wasOutrun && { wasOutrun }) };
  }

  /** How many rows of a type to read in search number `search`, given the most that may be claimed of that type. */
  private depth(search: number): (ofType: number) => number {
    return (ofType) => Math.min(ofType, this.request.limit) * 4 ** search;
  }

  /**
   * Locks the rows that a throttle has chosen. Resolves with false if the guard shows that the choice is out of date.
   */
  private async takeChosen({ ids, guard, inserts }: Choice): Promise<boolean> {
    const { transaction, sql } = this;
    const [guarded] = await transaction.send(writeSql(sql, guard));
    if (guarded!.affectedRows === 0) return false;
    await transaction.write(inserts.flatMap((write) => writeSql(sql, write)));
    this.taken.push(...(await this.lock(ids)));
    return true;
  }

  /**
   * Searches and locks until the claim is full or nothing is left. `seen` has the rows of a first search, if they are
   * still valid.
   */
  private async takeDue(types: ClaimRequest['types'], seen: DueRow[] | undefined): Promise<void> {
    const { taken, transaction } = this;
    const quotas = new Map(types.map(({ name, limit }) => [name, limit]));
    const tried = new Set<string>();
    const room = (): number => this.request.limit - taken.length;
    for (let search = 0; search < MAX_SEARCHES; search++, seen = undefined) {
      const open = types.filter(({ name }) => quotas.get(name)! > 0);
      const found = await this.lanes.find(open, this.depth(search), (text) => query(transaction, text), seen);
      let hasMissed = false;
      // After two misses, many rows at the front are evidently locked. So a whole list of rows is then tried at once,
      // and a LIMIT stops the locking when the claim is full.
      for (let misses = 0; room() > 0; misses++) {
        const wanted = choose(found, tried, quotas, room(), misses + search > 2 ? MAX_LIST : 0);
        if (wanted.length === 0) break;
        const locked = await this.lock(
          wanted.map(({ id }) => id),
          wanted.length > room() ? room() : undefined,
        );
        const isCutShort = locked.length >= room();
        const ids = new Set(locked.map(({ id }) => id));
        for (const { id, isOverdue } of wanted) {
          tried.add(id);
          if (isOverdue && !ids.has(id) && !isCutShort) this.contended.push(id);
        }
        for (const row of locked.sort(inOrder)) {
          const quota = quotas.get(row.type)!;
          if (quota > 0) taken.push(row);
          quotas.set(row.type, quota - 1);
        }
        hasMissed ||= locked.length < wanted.length;
        // The first search read only as many rows of each type as could be claimed. A type's next rows may have to run
        // sooner than the rows that remain of other types, so search deeper before trying those.
        if (hasMissed && search === 0) break;
      }
      const hasSeenAll = found.length < Math.min(...open.map(({ limit }) => this.depth(search)(limit)));
      const isDone = hasSeenAll || (search === 0 && !hasMissed) || !open.some(({ name }) => quotas.get(name)! > 0);
      if (room() === 0 || (isDone && choose(found, tried, quotas, 1, 0).length === 0)) return;
    }
  }

  /** Locks those of the given rows that are still claimable and that nobody else has locked, up to `limit`. */
  private async lock(ids: readonly string[], limit?: number): Promise<LockedRow[]> {
    const { transaction, sql } = this;
    const results = await transaction.send(
      slices(ids, limit === undefined ? MAX_LIST : ids.length).map(
        (some) => `SELECT t.id, t.type, t.urgency, t.available_at AS dueAt, t.attempts, t.charged, t.recovered, t.token,
            t.owner, t.key_id AS keyId, t.ordering_key IS NOT NULL AS isOrdered
          FROM ${sql.byKey('pending')} WHERE t.id IN ${list(some)} AND ${CLAIMABLE}
          ${limit === undefined ? '' : `LIMIT ${limit}`} FOR UPDATE SKIP LOCKED`,
      ),
    );
    return withFreeKeys(
      transaction,
      sql,
      results.flatMap(({ rows }) => rows as LockedRow[]),
    );
  }

  /**
   * Marks the locked rows as claimed, commits, and reads their bodies. The bodies are read after the commit, so that a
   * worker that is slow to receive them holds no locks.
   */
  private async commit(after: readonly string[]): Promise<ClaimedMessage[]> {
    const { transaction, sql, request } = this;
    const rows = this.taken.sort(inOrder).map((row, n) => ({
      was: row,
      attempts: row.attempts + (row.token !== null && !row.charged ? 0 : 1),
      recovered: row.recovered || row.token !== null,
      charged: !row.recovered && row.token === null && n < request.charged,
    }));
    // Rows that get the same values share one UPDATE.
    const alike = new Map<string, string[]>();
    for (const { was, attempts, recovered, charged } of rows) {
      const changes = `t.attempts = ${attempts}, t.recovered = ${recovered}, t.charged = ${charged}`;
      if (!alike.has(changes)) alike.set(changes, []);
      alike.get(changes)!.push(was.id);
    }
    const keyIds = this.taken.flatMap(({ keyId }) => keyId ?? []);
    const freeKeys = slices(keyIds, MAX_LIST).map(
      (some) =>
        `DELETE t FROM ${sql.byKey('waiting_key')} WHERE t.id IN ${list(some)} AND ${sql.forceSeek('waiting_key')}`,
    );
    const updates = [...alike].flatMap(([changes, ids]) =>
      slices(ids, MAX_LIST).map((some) => this.updateSql(changes, some)),
    );
    const lostAttempts = this.taken
      .filter(({ token, charged }) => token !== null && charged)
      .flatMap((row) => writeSql(sql, lostWorker(row)));
    await transaction.write([...freeKeys, ...updates, ...lostAttempts]);
    const reads = slices(
      this.taken.map(({ id }) => id),
      MAX_LIST,
    ).map((ids) => this.readSql(ids));
    request.onDoubt?.(rows.length > 0);
    const results = await transaction.commit([...after, ...reads]);
    const bodies = new Map(results.flatMap(({ rows }) => (rows as BodyRow[]).map((body) => [body.id, body] as const)));
    return rows.map(({ was: { id, type, isOrdered }, attempts, recovered }) => {
      const { requests, length, ...body } = bodies.get(id) ?? NO_BODY;
      const deferred = length > request.inlineLength;
      return {
        ...body,
        id,
        type,
        attempts,
        recovered,
        ordered: Boolean(isOrdered),
        cancelRequested: requests > 0,
        deferred,
      };
    });
  }

  private updateSql(changes: string, ids: readonly string[]): string {
    const { instanceId, lease } = this.identity;
    return `UPDATE ${this.sql.byKey('pending')} SET ${changes}, t.token = ${text(this.request.token)},
        t.owner = ${text(instanceId)}, t.lease_until = ${literal('fromNow', lease)}, t.\`key\` = NULL, t.key_id = NULL
      WHERE t.id IN ${list(ids)}`;
  }

  private readSql(ids: readonly string[]): string {
    const inline = (column: string): string =>
      `CASE WHEN t.content_length <= ${this.request.inlineLength} THEN t.${column} END AS ${column}`;
    return `SELECT t.id, t.content_length AS length, ${millis('t.created_at')} AS createdAt,
        ${millis('t.scheduled_at')} AS scheduledAt, t.entity_id AS entityId, t.user_id AS userId, t.tenant_id AS tenantId,
        t.correlation_id AS correlationId, t.retry, ${inline('payload')}, ${inline('metadata')}, ${inline('extras')},
        (SELECT COUNT(*) FROM ${this.sql.scan('cancel_request', 'r')} WHERE r.message_id = t.id) AS requests
      FROM ${this.sql.byKey('body')} WHERE t.id IN ${list(ids)}`;
  }
}

/**
 * Picks the next rows to lock: the first untried rows that fit `room` and their types' quotas. If `many` is not 0, it
 * picks at least that many if it can, of any type that has some quota left.
 */
function choose(
  found: readonly DueRow[],
  tried: ReadonlySet<string>,
  quotas: ReadonlyMap<string, number>,
  room: number,
  many: number,
): DueRow[] {
  const left = new Map(quotas);
  const chosen: DueRow[] = [];
  for (const row of found) {
    if (chosen.length === Math.max(room, many)) break;
    if (tried.has(row.id) || left.get(row.type)! <= 0) continue;
    if (!many) left.set(row.type, left.get(row.type)! - 1);
    chosen.push(row);
  }
  return chosen;
}

function lostWorker({ id, attempts, owner }: LockedRow): ReturnType<typeof insert> {
  const { name, message } = WORKER_LOST;
  return insert('attempt_error', {
    message_id: id,
    failed_at: 0,
    attempt: attempts,
    instance_id: owner,
    name,
    message,
  });
}

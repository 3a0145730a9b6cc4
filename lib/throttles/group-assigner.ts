import { textIn } from '../enqueue/extras';
import { groupIdOf } from '../enqueue/groups';
import type { Connection, Connections } from '../storage/connection';
import { isWaiting } from '../storage/locks';
import { MAX_CONTENDED } from '../storage/records';
import { flag, type Columns, type Sql } from '../storage/sql';
import { isClaimable } from '../storage/streams';
import { writeRows } from '../storage/write-rows';
import { update } from '../storage/writes';
import { now } from '../support/timers';

const MAX_FOUND = 50_000;
const BATCH = 1000;

/** A search through more rows of a type than this earns a rest of so many times as long as it took. */
const FREE_ROWS = 1000;
const REST_FACTOR = 20;
const MAX_REST_MS = 30_000;

/** What a search has seen. */
export interface UnfiledCheck {
  readonly hasUnfiled: 0 | 1;
  readonly hasManyRows: 0 | 1;
}

interface Unfiled {
  readonly id: string;
  readonly hasKey: 0 | 1;
}

/**
 * Stores the throttle group of due messages that were written without one, which the code calls filing them. These are
 * delayed and keyed messages, those from events, schedules and SQL, and those from before the throttle existed. No
 * index leads to them, since every other message would have to pay for that index. So the search reads all due
 * messages, and pauses between searches if there are many.
 */
export class GroupAssigner {
  private restsUntil = 0;
  private lastSearchMs = Infinity;
  private contended: string[] = [];
  private background: Promise<void> | undefined;
  private isClosed = false;

  constructor(
    private readonly connections: Connections,
    private readonly stream: string,
    private readonly types: readonly string[],
  ) {}

  /** Whether it has found more than it has filed. */
  get isBusy(): boolean {
    return this.background !== undefined;
  }

  /** Milliseconds until it may search again. */
  get restLeft(): number {
    return Math.max(Math.ceil(this.restsUntil - now()), 0);
  }

  /** The columns of an {@link UnfiledCheck}. If `isBrief`, it looks for nothing among many rows. */
  search(sql: Sql, isBrief: boolean): Columns {
    const hasRow = (where: string, skipped: number): string => {
      const row = (type: string): string =>
        `SELECT t.id ${this.rowsOf(sql, type)} AND ${where} ORDER BY ${sql.rank('t')} DESC ${sql.first(1, skipped)}`;
      return flag(`(SELECT count(*) FROM (${sql.forEach('name', this.types, row)}) u) > 0`);
    };
    const hasUnfiled = hasRow(isUnfiled(sql), 0);
    const hasManyRows = hasRow(`t.parked = '0'`, FREE_ROWS);
    return {
      hasManyRows,
      hasUnfiled: isBrief ? `CASE WHEN ${hasManyRows} = 1 THEN 0 ELSE ${hasUnfiled} END` : hasUnfiled,
    };
  }

  /** The time also holds any stall of the network or the event loop, so it takes two slow searches for a long rest. */
  onSearched(hasManyRows: boolean, millis: number): void {
    const cost = hasManyRows ? Math.min(millis, this.lastSearchMs) : 0;
    this.restsUntil = now() + Math.min(cost * REST_FACTOR, MAX_REST_MS);
    this.lastSearchMs = hasManyRows ? millis : Infinity;
  }

  /** The first of those that need filing, in the order that they should run. */
  find(): Promise<Unfiled[]> {
    return this.connections.in('autocommit').select<Unfiled>((sql) => {
      const all = (type: string): string =>
        `SELECT t.id, t.priority, t.available_at, ${flag('t."key" IS NOT NULL')} AS has_key
        ${this.rowsOf(sql, type)} AND ${isUnfiled(sql)}`;
      return `SELECT u.id, u.has_key AS "hasKey" FROM (${sql.forEach('name', this.types, all)}) u
        ORDER BY u.priority DESC, u.available_at, u.id ${sql.first(MAX_FOUND)}`;
    });
  }

  /**
   * Files one batch, and resolves with whether there is anything new to see. The rest follows in the background, since
   * a worker whose slots are full takes no turns, and a group at the end of a large import would wait for many.
   */
  async file(found: Unfiled[]): Promise<boolean> {
    const isCutShort = found.length === MAX_FOUND;
    const filed = await this.fileBatch(found.splice(0, BATCH));
    if (found.length > 0) this.inBackground(this.fileRest(found, isCutShort));
    return filed > 0;
  }

  /** Searches many rows and files what it finds, while the turns go on. */
  searchInBackground(): void {
    const sentAt = now();
    this.inBackground(
      this.find().then((found) => {
        this.onSearched(true, now() - sentAt);
        return this.fileRest(found, found.length === MAX_FOUND);
      }),
    );
  }

  async whenDone(): Promise<void> {
    await this.background;
  }

  /** Those with a key that were locked. Callers that take turns on a key could keep them from being filed for ever. */
  takeContended(): string[] {
    return this.contended.splice(0);
  }

  close(): Promise<void> {
    this.isClosed = true;
    return this.whenDone();
  }

  /** A later search finds what a failure has left, and claims report whatever is wrong with the database. */
  private inBackground(work: Promise<void>): void {
    this.background = work.catch(() => undefined).then(() => (this.background = undefined));
  }

  private async fileRest(found: Unfiled[], isCutShort: boolean): Promise<void> {
    let filed = 0;
    while (found.length > 0 && !this.isClosed) filed += await this.fileBatch(found.splice(0, BATCH));
    if (!isCutShort || filed === 0 || this.isClosed) return;
    const next = await this.find();
    return this.fileRest(next, next.length === MAX_FOUND);
  }

  /** Resolves with how many. One that is locked is found again later. */
  private async fileBatch(batch: readonly Unfiled[]): Promise<number> {
    if (batch.length === 0) return 0;
    const filed = await this.connections.transaction(async (connection) => {
      const locked = await connection.lock<{ id: string }>((sql) => ({
        table: 'pending',
        rows: batch.map(({ id }) => id),
        where: `t.group_id IS NULL AND ${isWaiting(sql)}`,
        columns: { id: 't.id' },
        ifLocked: 'skip',
      }));
      const ids = locked.map(({ id }) => id);
      // After the lock, so that no caller who replaces a payload holds the body.
      const groups = await groupsOf(connection, ids);
      await writeRows(
        connection,
        ids.map((id) => update('pending', { id, group_id: groupIdOf(groups.get(id)) })),
      );
      return new Set(ids);
    });
    const contended = batch.flatMap(({ id, hasKey }) => (hasKey && !filed.has(id) ? id : []));
    this.contended = [...this.contended, ...contended].slice(0, MAX_CONTENDED);
    return filed.size;
  }

  private rowsOf(sql: Sql, type: string): string {
    return `FROM ${sql.lookup('pending', 't', 'candidates')}
      WHERE t.stream = ${sql.value('name', this.stream)} AND t.type = ${type}`;
  }
}

function isUnfiled(sql: Sql): string {
  return `t.group_id IS NULL AND ${isClaimable(sql)}`;
}

async function groupsOf(connection: Connection, ids: readonly string[]): Promise<Map<string, string | null>> {
  if (ids.length === 0) return new Map();
  const bodies = await connection.select<{ id: string; tenantId: string | null; extras: string | null }>(
    (sql) => `SELECT b.id, b.tenant_id AS "tenantId",
        CASE WHEN ${sql.json('b.extras')} LIKE '%"group"%' THEN ${sql.json('b.extras')} END AS extras
      FROM ${sql.lookup('body', 'b')} WHERE ${sql.among('b.id', 'id', ids)}`,
  );
  return new Map(bodies.map(({ id, tenantId, extras }) => [id, textIn(extras, 'group') ?? tenantId]));
}

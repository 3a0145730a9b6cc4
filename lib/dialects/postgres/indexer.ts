import { setTimeout as sleep } from 'node:timers/promises';
import type { Pool } from 'pg';
import { MAX_TIMER_MS } from '../../support/duration';
import { pause } from '../../support/waiting';
import { openOwnPool } from '../../typeorm/postgres-own-pool';
import { lockedOut, GIVE_UP_AFTER_MS, PAUSE_MS, type LockHolder } from '../migration-target';
import { lockedBy, type Script } from '../schema-files';
import type { Database, Query } from './database';

/** A table of this size, about 60,000 pending messages, is indexed in well under a second. */
const QUICK_BYTES = 16 * 1024 * 1024;

const INDEX = /^(CREATE (?:UNIQUE )?INDEX) IF NOT EXISTS (\w+)([^;]+);/gm;

/** SQL for the `details` of a lock's holder, from the row of pg_stat_activity that is called `a`. */
export const HOLDER_DETAILS = `concat_ws(', ', 'user ' || a.usename, 'application ' || nullif(a.application_name, ''),
  nullif(a.backend_type, 'client backend'), a.state, 'since ' || date_trunc('second', a.xact_start))`;

/** Builds indexes concurrently, which waits for older transactions but makes no writer wait. */
export class Indexer {
  constructor(private readonly db: Database) {}

  async isSlow(tables: readonly string[]): Promise<boolean> {
    const large = await this.db.in('autocommit')(
      'SELECT FROM unnest($1::text[]) name WHERE pg_relation_size(to_regclass(name)) > $2',
      [tables.map((table) => `${this.db.schema}.${table}`), QUICK_BYTES],
    );
    return large.length > 0;
  }

  /** Nothing else in such a script is run, so it must hold only its indexes and the removal of unfinished ones. */
  accepts({ sql }: Script): boolean {
    return sql.search(INDEX) >= 0;
  }

  async build(script: Script): Promise<void> {
    const { db } = this;
    // One connection holds the lock that keeps other hosts from building, and one watches the build. They are our own,
    // since the application's pool may have only the one connection on which the build runs.
    const { pool, close } = openOwnPool(db.dataSource, { max: 2 });
    try {
      while (!(await db.transaction((query) => this.tryToBuild(script, query, pool), pool))) await sleep(PAUSE_MS);
    } finally {
      await close();
    }
  }

  /**
   * Resolves with false if another host is building. A build waits for every transaction that has a snapshot, and a
   * statement that waits for a lock has one. So hosts only try the lock, and the transaction that holds it stays idle.
   */
  private async tryToBuild(script: Script, locking: Query, pool: Pool): Promise<boolean> {
    const { db } = this;
    const lock = 'SELECT WHERE pg_try_advisory_xact_lock(hashtextextended($1, 0))';
    if ((await locking(lock, [`typeorm-outbox ${db.schemaName} indexes`])).length === 0) return false;
    // A statement with no parameters also ends the snapshot of the one before it.
    await locking('SET LOCAL idle_in_transaction_session_timeout = 0');

    for (const [, create, name, definition] of script.sql.matchAll(INDEX)) {
      const [index] = await db.in('autocommit')<{ state: string }>(
        'SELECT indisvalid::text AS state FROM pg_catalog.pg_index WHERE indexrelid = to_regclass($1)',
        [`${db.schema}.${name}`],
      );
      if (index?.state === 'true') continue;
      // A build that was cut off has left an invalid index behind.
      if (index) await this.runWatched(`DROP INDEX CONCURRENTLY IF EXISTS ${db.schema}.${name}`, script, pool);
      await this.runWatched(`${create} CONCURRENTLY IF NOT EXISTS ${name}${definition}`, script, pool);
    }
    return true;
  }

  /**
   * Runs a statement, and cancels it once others have held it up for too long. It cannot be given a lock_timeout, since
   * it runs in no transaction, and a setting for the session would reach other clients of a PgBouncer.
   */
  private async runWatched(sql: string, script: Script, pool: Pool): Promise<void> {
    const { db } = this;
    const watch: Query = (text, parameters) => db.alone(pool, text, parameters);
    const running = `SELECT pid FROM pg_catalog.pg_stat_activity
      WHERE datname = current_database() AND backend_type = 'client backend' AND state = 'active' AND query = $1`;
    const ended = new AbortController();
    const failure = this.runBare(sql).then(
      () => undefined,
      (error: unknown) => error as Error,
    );
    void failure.then(() => ended.abort());

    let unblockedAt = performance.now();
    for (;;) {
      await pause(PAUSE_MS, ended.signal);
      if (ended.signal.aborted) break;
      const holders = await watch<LockHolder>(
        `SELECT holder::text AS transaction, holder AS session, ${HOLDER_DETAILS} AS details
         FROM (${running}) builder CROSS JOIN unnest(pg_blocking_pids(builder.pid)) holder
         LEFT JOIN pg_catalog.pg_stat_activity a ON a.pid = holder`,
        [sql],
      );
      if (holders.length === 0) unblockedAt = performance.now();
      if (performance.now() - unblockedAt < GIVE_UP_AFTER_MS) continue;
      await watch(`SELECT pg_cancel_backend(pid) FROM (${running}) builder`, [sql]);
      if (await failure) throw lockedOut(db.schemaName, lockedBy([script]), holders);
    }
    const error = await failure;
    if (error) throw error;
  }

  /**
   * Runs a statement in no transaction and with no `query_timeout`, which would stop only our waiting and not the
   * build.
   */
  private async runBare(sql: string): Promise<void> {
    const client = await this.db.pool.connect();
    try {
      await this.db.on(client, MAX_TIMER_MS)(sql);
    } finally {
      client.release(true);
    }
  }
}

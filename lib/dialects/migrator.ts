// A schema change needs exclusive locks on tables that are in use. While it waits for such a lock, every other user of
// the table queues behind it, so one long transaction of the application's could stop all enqueues.
//
// The invariant is that an upgrade never makes others queue for longer than LOCK_WAIT_MS for each lock. For example, a
// report has held a lock on `pending` for a minute. The migrator sees that, asks for no lock, and looks again. After
// ten seconds it gives up with an error that names the report's session, and the schema works as before.
//
// Migrations of one schema exclude each other with an advisory lock, the migration lock, which holds up nobody else.
import { setTimeout as sleep } from 'node:timers/promises';
import type { QueryRunner } from 'typeorm';
import { NoTransactionError, SchemaError } from '../contracts/errors';
import { lockedOut, PAUSE_MS, retryWhileLocked, type LockHolder, type MigrationTarget } from './migration-target';
import { lockedBy, type SchemaFiles, type Script } from './schema-files';

/**
 * The schemas whose migration lock a runner has taken. The runner's transaction may still hold that lock, so a later
 * migration on the same runner must not wait for it on another connection.
 */
const lockedSchemas = new WeakMap<QueryRunner, Set<string>>();

/** Installs a schema, or upgrades one that is in use without holding up its users. */
export class Migrator {
  constructor(
    private readonly target: MigrationTarget,
    private readonly files: SchemaFiles,
    private readonly schemaName: string,
  ) {}

  async migrate(to: number, runner?: QueryRunner): Promise<void> {
    if (runner) return this.migrateFor(runner, to);
    const from = await this.install(undefined, to);
    try {
      await this.upgrade(undefined, from, to);
    } catch (error) {
      if (!this.target.isRefusal(error)) throw error;
      throw new SchemaError(
        `The schema '${this.schemaName}' has version ${from}, and this connection may not change it ` +
          `(${(error as Error).message}). Have its owner migrate it to version ${to}.`,
        { cause: error },
      );
    }
  }

  /**
   * TypeORM keeps its transaction open through the application's later migrations, and would keep our table locks that
   * long. So tables that others can already see are upgraded on another connection, which commits at once.
   */
  private async migrateFor(runner: QueryRunner, to: number): Promise<void> {
    const from = await this.peekVersion(runner);
    if (from >= to) return;
    const locked = lockedSchemas.get(runner) ?? new Set();
    const canUseOtherConnection = from > 0 && this.target.poolSize() > 1 && !locked.has(this.schemaName);
    if (canUseOtherConnection && (await this.peekVersion(undefined)) > 0) return this.upgrade(undefined, from, to);
    lockedSchemas.set(runner, locked.add(this.schemaName));
    await this.upgrade(runner, await this.install(runner, to), to);
  }

  /**
   * The version, read without the migration lock and with no lock kept. An install that has not committed counts as
   * none.
   */
  private async peekVersion(runner: QueryRunner | undefined): Promise<number> {
    try {
      return await this.target.transaction(runner, (steps) => steps.withShortLockWaits(() => steps.version()), false);
    } catch (error) {
      if (this.target.isBusy(error)) return 0;
      throw error;
    }
  }

  /** Creates the tables if there are none, and resolves with the version that the schema then has. */
  private install(runner: QueryRunner | undefined, to: number): Promise<number> {
    return this.target.transaction(runner, async (steps) => {
      await steps.takeMigrationLock();
      const version = await steps.version();
      if (version > 0) return version;
      for (const sql of this.files.install(to)) await steps.run(sql);
      return to;
    });
  }

  /**
   * Applies the scripts in one transaction, if that is quick. Otherwise they commit in parts, with each index built
   * beside the traffic. The version is written last, so each script before it must be one that can run twice.
   */
  private async upgrade(runner: QueryRunner | undefined, from: number, to: number): Promise<void> {
    const scripts = this.files.between(from, to);
    const indexer = runner ? undefined : this.target.indexer;
    const indexes = scripts.filter((script) => indexer?.accepts(script));
    if (!indexer || indexes.length === 0) return this.applyWithRetries(runner, scripts);

    const isQuick =
      !(await indexer.isSlow(lockedBy(indexes))) && (await this.lastingHolders(runner, scripts)).length === 0;
    if (isQuick && (await this.tryToApply(runner, scripts))) return;
    let done = 0;
    for (const script of indexes) {
      const at = scripts.indexOf(script);
      await this.applyWithRetries(runner, scripts.slice(done, at));
      await indexer.build(script);
      done = at + 1;
    }
    await this.applyWithRetries(runner, scripts.slice(done));
  }

  private async applyWithRetries(runner: QueryRunner | undefined, scripts: readonly Script[]): Promise<void> {
    if (scripts.length === 0) return;
    const tables = lockedBy(scripts);
    let lasting: LockHolder[] = [];
    const attempt = async (): Promise<boolean> => {
      lasting = await this.lastingHolders(runner, scripts);
      return lasting.length === 0 && this.tryToApply(runner, scripts);
    };
    try {
      if (await retryWhileLocked(attempt)) return;
      if (lasting.length === 0) lasting = await this.target.holders(runner, tables);
    } catch (error) {
      // With XACT_ABORT, SQL Server ends the runner's whole transaction at a lock's timeout, so there is no next
      // attempt.
      if (!(error instanceof NoTransactionError)) throw error;
    }
    throw lockedOut(this.schemaName, tables, lasting);
  }

  /**
   * The transactions that keep their locks through a pause. Asking for one of those locks would only make others queue.
   */
  private async lastingHolders(runner: QueryRunner | undefined, scripts: readonly Script[]): Promise<LockHolder[]> {
    const tables = lockedBy(scripts);
    const before = new Set((await this.target.holders(runner, tables)).map(({ transaction }) => transaction));
    if (before.size === 0) return [];
    await sleep(PAUSE_MS);
    return (await this.target.holders(runner, tables)).filter(({ transaction }) => before.has(transaction));
  }

  /** Resolves with false, and with every lock given up, if some lock was not granted in time. */
  private async tryToApply(runner: QueryRunner | undefined, scripts: readonly Script[]): Promise<boolean> {
    try {
      await this.target.transaction(runner, async (steps) => {
        await steps.takeMigrationLock();
        const reached = await steps.version();
        await steps.withShortLockWaits(async () => {
          for (const { version, sql } of scripts) if (version > reached) await steps.run(sql);
        });
      });
      return true;
    } catch (error) {
      if (this.target.isBusy(error)) return false;
      throw error;
    }
  }
}

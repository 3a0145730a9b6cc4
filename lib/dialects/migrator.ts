import { setTimeout as sleep } from 'node:timers/promises';
import type { QueryRunner } from 'typeorm';
import { NoTransactionError, SchemaError } from '../contracts/errors';
import { lockedOut, PATIENCE_MS, PAUSE_MS, type Holder, type MigrationTarget } from './migration-target';
import { lockedBy, type SchemaFiles, type Script } from './schema-files';

/** The schemas whose turn a runner has taken. Its transaction may still have it, so another connection must not wait for it. */
const turnsTaken = new WeakMap<QueryRunner, Set<string>>();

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
    const from = await this.peek(runner);
    if (from >= to) return;
    const turns = turnsTaken.get(runner) ?? new Set();
    const canLeave = from > 0 && this.target.poolSize() > 1 && !turns.has(this.schemaName);
    if (canLeave && (await this.peek(undefined)) > 0) return this.upgrade(undefined, from, to);
    turnsTaken.set(runner, turns.add(this.schemaName));
    await this.upgrade(runner, await this.install(runner, to), to);
  }

  /** The version, read without a turn and with no lock kept. An install that has not committed counts as none. */
  private async peek(runner: QueryRunner | undefined): Promise<number> {
    try {
      return await this.target.transaction(runner, (steps) => steps.briefly(() => steps.version()), false);
    } catch (error) {
      if (this.target.isBusy(error)) return 0;
      throw error;
    }
  }

  /** Creates the tables if there are none, and resolves with the version that the schema then has. */
  private install(runner: QueryRunner | undefined, to: number): Promise<number> {
    return this.target.transaction(runner, async (steps) => {
      await steps.takeTurn();
      const version = await steps.version();
      if (version > 0) return version;
      for (const sql of this.files.install(to)) await steps.run(sql);
      return to;
    });
  }

  /**
   * One transaction, if that is quick. Otherwise the scripts commit in parts, with each index built beside the traffic.
   * The version is written last, so each script before it must be one that can run twice.
   */
  private async upgrade(runner: QueryRunner | undefined, from: number, to: number): Promise<void> {
    const scripts = this.files.between(from, to);
    const indexer = runner ? undefined : this.target.indexer;
    const indexes = scripts.filter((script) => indexer?.accepts(script));
    if (!indexer || indexes.length === 0) return this.applyPatiently(runner, scripts);

    const isQuick = !(await indexer.isSlow(lockedBy(indexes))) && (await this.inTheWay(runner, scripts)).length === 0;
    if (isQuick && (await this.tryToApply(runner, scripts))) return;
    let done = 0;
    for (const script of indexes) {
      const at = scripts.indexOf(script);
      await this.applyPatiently(runner, scripts.slice(done, at));
      await indexer.build(script);
      done = at + 1;
    }
    await this.applyPatiently(runner, scripts.slice(done));
  }

  private async applyPatiently(runner: QueryRunner | undefined, scripts: readonly Script[]): Promise<void> {
    if (scripts.length === 0) return;
    const tables = lockedBy(scripts);
    const deadline = performance.now() + PATIENCE_MS;
    let lasting: Holder[] = [];
    try {
      do {
        lasting = await this.inTheWay(runner, scripts);
        if (lasting.length > 0) continue;
        if (await this.tryToApply(runner, scripts)) return;
        // Those who queued behind the attempt get through before the next.
        await sleep(PAUSE_MS);
      } while (performance.now() < deadline);
      if (lasting.length === 0) lasting = await this.target.holders(runner, tables);
    } catch (error) {
      // With XACT_ABORT, SQL Server ends the runner's whole transaction at a lock's timeout, so there is no next attempt.
      if (!(error instanceof NoTransactionError)) throw error;
    }
    throw lockedOut(this.schemaName, tables, lasting);
  }

  /** The transactions that keep their locks through a pause. Asking for a lock beside one would only make others queue. */
  private async inTheWay(runner: QueryRunner | undefined, scripts: readonly Script[]): Promise<Holder[]> {
    const tables = lockedBy(scripts);
    const before = new Set((await this.target.holders(runner, tables)).map(({ transaction }) => transaction));
    if (before.size === 0) return [];
    await sleep(PAUSE_MS);
    return (await this.target.holders(runner, tables)).filter(({ transaction }) => before.has(transaction));
  }

  /** Resolves with false, and with every lock given up, if one was not granted at once. */
  private async tryToApply(runner: QueryRunner | undefined, scripts: readonly Script[]): Promise<boolean> {
    try {
      await this.target.transaction(runner, async (steps) => {
        await steps.takeTurn();
        const reached = await steps.version();
        await steps.briefly(async () => {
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

import type { QueryRunner } from 'typeorm';
import { ConfigurationError } from '../../contracts/errors';
import { transactionOn } from '../../typeorm/open-transaction';
import { postgresPoolSize } from '../../typeorm/postgres-driver';
import { READ_ONLY } from '../../drivers/postgres-errors';
import { LOCK_WAIT_MS, type LockHolder, type MigrationSteps, type MigrationTarget } from '../migration-target';
import { Migrator } from '../migrator';
import { SchemaFiles } from '../schema-files';
import type { Database, Query } from './database';
import { codeOf, LOCK_TIMEOUT } from './failures';
import { HOLDER_DETAILS, Indexer } from './indexer';

/** The first version with `gen_random_uuid`. */
const LOWEST_VERSION = 13;

/** A lock's timeout, and a deadlock. */
const BUSY = [LOCK_TIMEOUT, '40P01'];
/** No privilege, and a read-only transaction. */
const REFUSED = ['42501', READ_ONLY];

export async function checkServer(query: Query): Promise<void> {
  const [row] = await query<{ number: string }>(`SELECT current_setting('server_version_num') AS number`);
  const version = Math.floor(Number(row!.number) / 10_000);
  if (version >= LOWEST_VERSION) return;
  throw new ConfigurationError(
    `typeorm-outbox needs PostgreSQL ${LOWEST_VERSION} or later, and this server is version ${version}.`,
  );
}

export async function readVersion(db: Database, query: Query): Promise<number> {
  // This reads the catalog's table, since to_regclass can answer from a cache that is older than the migration lock.
  const tables = await query(
    `SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = 'schema_version'`,
    [db.schemaName],
  );
  if (tables.length === 0) return 0;
  const [row] = await query<{ version: number }>(
    `SELECT coalesce(max(version), 0) AS version FROM ${db.schema}.schema_version`,
  );
  return Number(row!.version);
}

/** Applies the missing steps up to `to`. With a runner, this is one of TypeORM's migrations. */
export function migrate(db: Database, to: number, runner?: QueryRunner): Promise<void> {
  const files = new SchemaFiles('postgres', db.schemaName);
  return new Migrator(new PostgresMigration(db), files, db.schemaName).migrate(to, runner);
}

class PostgresMigration implements MigrationTarget {
  readonly indexer: Indexer;

  constructor(private readonly db: Database) {
    this.indexer = new Indexer(db);
  }

  poolSize(): number {
    return postgresPoolSize(this.db.dataSource);
  }

  async transaction<T>(
    runner: QueryRunner | undefined,
    work: (steps: MigrationSteps) => Promise<T>,
    keep = true,
  ): Promise<T> {
    const run = async (query: Query): Promise<T> => {
      await checkServer(query);
      return work(this.steps(query));
    };
    if (!runner) return this.db.transaction(run);
    const query = this.on(runner);
    if (!runner.isTransactionActive) return runner.manager.transaction('READ COMMITTED', () => run(query));

    const undo = 'ROLLBACK TO typeorm_outbox; RELEASE typeorm_outbox';
    await query('SAVEPOINT typeorm_outbox');
    const result = await run(query).catch(async (error: unknown) => {
      // If this fails too, the connection is gone, and the first error says why.
      await query(undo).catch(() => undefined);
      throw error;
    });
    await query(keep ? 'RELEASE typeorm_outbox' : undo);
    return result;
  }

  async holders(runner: QueryRunner | undefined, tables: readonly string[]): Promise<LockHolder[]> {
    return this.on(runner)<LockHolder>(
      `SELECT DISTINCT l.virtualtransaction AS transaction, coalesce(l.pid, 0) AS session, ${HOLDER_DETAILS} AS details
       FROM pg_catalog.pg_locks l LEFT JOIN pg_catalog.pg_stat_activity a ON a.pid = l.pid
       WHERE l.granted AND l.pid IS DISTINCT FROM pg_backend_pid()
         AND l.database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
         AND l.relation IN (SELECT to_regclass(name) FROM unnest($1::text[]) name)`,
      [tables.map((table) => `${this.db.schema}.${table}`)],
    );
  }

  isBusy(error: unknown): boolean {
    return BUSY.includes(codeOf(error));
  }

  isRefusal(error: unknown): boolean {
    return REFUSED.includes(codeOf(error));
  }

  private on(runner: QueryRunner | undefined): Query {
    return this.db.in(runner ? transactionOn(runner) : 'autocommit');
  }

  private steps(query: Query): MigrationSteps {
    const { db } = this;
    const limitWaits = (limit: string): Promise<unknown> =>
      query(`SELECT set_config('lock_timeout', $1, true)`, [limit]);
    return {
      async takeMigrationLock() {
        // The lock is held by the transaction rather than the session, so it also works through PgBouncer.
        await query('SELECT pg_advisory_xact_lock(hashtextextended($1, 0))', [`typeorm-outbox ${db.schemaName}`]);
      },
      version: () => readVersion(db, query),
      run: async (sql) => void (await query(sql)),
      async withShortLockWaits(work) {
        const [before] = await query<{ value: string }>(`SELECT current_setting('lock_timeout') AS value`);
        await limitWaits(String(LOCK_WAIT_MS));
        // After a failure the setting needs no reset, since the rollback undoes it.
        const result = await work();
        await limitWaits(before!.value);
        return result;
      },
    };
  }
}

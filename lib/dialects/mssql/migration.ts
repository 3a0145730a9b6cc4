import type { QueryRunner } from 'typeorm';
import { ConfigurationError } from '../../contracts/errors';
import { hasNumber } from '../../drivers/mssql-errors';
import { mssqlPoolSize, requestOn } from '../../typeorm/mssql-driver';
import { LOCK_WAIT_MS, type LockHolder, type MigrationSteps, type MigrationTarget } from '../migration-target';
import { Migrator } from '../migrator';
import { SchemaFiles } from '../schema-files';
import { BEGIN, type Database, type Run } from './database';
import { LOCK_TIMEOUT } from './errors';
import { explain } from './explain';

/** SQL Server 2017, and the first compatibility level with OPENJSON. */
const LOWEST = { major: 14, level: 130 };
/** Later engine editions are Azure's, which report version 12 however new they are. */
const LAST_BOXED_EDITION = 4;

/** No permission, an object that is "not found" for want of one, and a read-only database. */
const REFUSED = [229, 262, 1088, 2557, 2760, 3701, 4902, 15151, 15247, 3906];
/** No permission to see the server's state. */
const HIDDEN = [262, 297, 300];

export interface Server {
  readonly version: string;
  readonly edition: number;
  readonly level: number;
}

export function assertSupported({ version, edition, level }: Server): void {
  if (edition <= LAST_BOXED_EDITION && parseInt(version, 10) < LOWEST.major) {
    throw new ConfigurationError(
      `typeorm-outbox needs SQL Server 2017 (version ${LOWEST.major}) or later, and this server is version ${version}.`,
    );
  }
  if (level >= LOWEST.level) return;
  throw new ConfigurationError(
    `typeorm-outbox needs compatibility level ${LOWEST.level} or above, and this database has ${level}. ` +
      `Run ALTER DATABASE CURRENT SET COMPATIBILITY_LEVEL = ${LOWEST.level}.`,
  );
}

export async function checkServer(run: Run): Promise<void> {
  // Babelfish for PostgreSQL is left out, since it reports the version of SQL Server 2014 whatever it can do.
  const servers = await rows<Server>(
    run,
    `SELECT CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(128)) AS version,
       CAST(SERVERPROPERTY('EngineEdition') AS int) AS edition, CAST(compatibility_level AS int) AS level
     FROM sys.databases WHERE name = DB_NAME() AND SERVERPROPERTY('Babelfish') IS NULL`,
  );
  servers.forEach(assertSupported);
}

export async function readVersion(db: Database, run: Run): Promise<number> {
  const view = `${db.schema}.[schema_version]`;
  const read = async (sql: string): Promise<number | null> =>
    (await rows<{ value: number | null }>(run, sql))[0]!.value;
  if ((await read(`SELECT OBJECT_ID(N'${view}') AS value`)) === null) return 0;
  return (await read(`SELECT MAX(version) AS value FROM ${view}`)) ?? 0;
}

export function batchesOf(script: string): string[] {
  return script.split(/^GO\s*$/m).filter((sql) => sql.trim());
}

/** Reads with XACT_ABORT off, so that a failure, such as a lock's timeout, leaves a runner's transaction open. */
async function rows<Row>(run: Run, sql: string): Promise<Row[]> {
  return (await run((request) => request.query<Row>(`SET XACT_ABORT OFF; ${sql}`))).recordset ?? [];
}

const batch = (run: Run, sql: string): Promise<unknown> => run((request) => request.batch(sql));

/** Applies the missing steps up to `to`. With a runner, this is one of TypeORM's migrations. */
export function migrate(db: Database, to: number, runner?: QueryRunner): Promise<void> {
  const files = new SchemaFiles('mssql', db.schemaName);
  return new Migrator(new MssqlMigration(db), files, db.schemaName).migrate(to, runner);
}

export class MssqlMigration implements MigrationTarget {
  constructor(private readonly db: Database) {}

  poolSize(): number {
    return mssqlPoolSize(this.db.dataSource);
  }

  async transaction<T>(
    runner: QueryRunner | undefined,
    work: (steps: MigrationSteps) => Promise<T>,
    keep = true,
  ): Promise<T> {
    if (runner && !runner.isTransactionActive) {
      return runner.manager.transaction('READ COMMITTED', () => this.transaction(runner, work));
    }
    return this.on(runner, async (run) => {
      await checkServer(run);
      const undo = 'ROLLBACK TRANSACTION typeorm_outbox';
      await batch(run, runner ? 'SAVE TRANSACTION typeorm_outbox' : BEGIN);
      const result = await work(this.steps(run)).catch(async (error: unknown) => {
        // The undo fails if the error has ended the whole transaction. The first error is the one that says why.
        if (runner) await batch(run, undo).catch(() => undefined);
        throw error;
      });
      if (!runner) await batch(run, 'COMMIT');
      else if (!keep) await batch(run, undo);
      return result;
    });
  }

  holders(runner: QueryRunner | undefined, tables: readonly string[]): Promise<LockHolder[]> {
    const ids = tables.map((table) => `OBJECT_ID(N'${this.db.schema}.[${table}]')`);
    const sql = `IF OBJECT_ID(N'sys.dm_tran_locks') IS NOT NULL
      SELECT DISTINCT CAST(l.request_owner_id AS nvarchar(20)) AS [transaction], l.request_session_id AS session,
        CONCAT(N'login ' + s.login_name, N', program ' + s.program_name, N', host ' + s.host_name) AS details
      FROM sys.dm_tran_locks l LEFT JOIN sys.dm_exec_sessions s ON s.session_id = l.request_session_id
      WHERE l.resource_type = N'OBJECT' AND l.resource_database_id = DB_ID() AND l.request_status = N'GRANT'
        AND l.request_session_id <> @@SPID AND l.resource_associated_entity_id IN (${ids.join(', ') || 'NULL'})`;
    return this.on(runner, (run) =>
      rows<LockHolder>(run, sql).catch((error: unknown) => {
        if (hasNumber(error, HIDDEN)) return [];
        throw error;
      }),
    );
  }

  isBusy(error: unknown): boolean {
    // Babelfish for PostgreSQL has no error number for a lock's timeout.
    return hasNumber(error, [LOCK_TIMEOUT]) || (error as Error).message.endsWith('due to lock timeout');
  }

  isRefusal(error: unknown): boolean {
    return hasNumber(error, REFUSED);
  }

  private on<T>(runner: QueryRunner | undefined, work: (run: Run) => Promise<T>): Promise<T> {
    const { db } = this;
    if (!runner?.isTransactionActive) return db.borrow({ pool: db.pool }, work);
    return work((use) =>
      requestOn(runner, use).catch((error: unknown) => {
        throw explain(error, db.schemaName);
      }),
    );
  }

  private steps(run: Run): MigrationSteps {
    const { db } = this;
    return {
      async takeMigrationLock() {
        // The lock is asked for in short waits, since another host's migration may outlast the driver's request
        // timeout.
        for (let isLocked = false; !isLocked;) {
          const { recordset } = await run((request) =>
            request.input('resource', `typeorm-outbox ${db.schemaName}`).query<{ status: number }>(
              `DECLARE @status int;
               EXEC @status = sp_getapplock @Resource = @resource, @LockMode = 'Exclusive', @LockTimeout = 500;
               IF @status < -1 THROW 50000, N'typeorm-outbox could not take the lock for its migration.', 1;
               SELECT @status AS status;`,
            ),
          );
          isLocked = recordset[0]!.status >= 0;
        }
      },
      version: () => readVersion(db, run),
      async run(script) {
        for (const sql of batchesOf(script)) await batch(run, sql);
      },
      async withShortLockWaits(work) {
        const [before] = await rows<{ timeout: number }>(run, 'SELECT @@LOCK_TIMEOUT AS timeout');
        await batch(run, `SET LOCK_TIMEOUT ${LOCK_WAIT_MS}`);
        const reset = (): Promise<unknown> => batch(run, `SET LOCK_TIMEOUT ${before?.timeout ?? -1}`);
        // A rollback does not undo the setting.
        const result = await work().catch(async (error: unknown) => {
          await reset().catch(() => undefined);
          throw error;
        });
        await reset();
        return result;
      },
    };
  }
}

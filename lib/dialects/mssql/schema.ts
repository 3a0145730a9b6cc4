import { ConfigurationError } from '../../contracts/errors';
import type { SchemaStore } from '../../storage/dialect';
import { SCHEMA_VERSION } from '../../storage/schema-version';
import { allTables, clearedTables } from '../../storage/tables';
import { LOCK_WAIT_MS } from '../migration-target';
import { SchemaFiles } from '../schema-files';
import { raiseCounters } from './counters';
import { BEGIN, type Database } from './database';
import { batchesOf, checkServer, migrate, readVersion } from './migration';
import { millis, plus } from './sql';

/** The SQL that takes the named schema from one version to another, in batches that end with `GO`. */
export function mssqlSchemaSql(schemaName: string, from: number, to: number): string {
  const limits = [`SET LOCK_TIMEOUT ${LOCK_WAIT_MS};\nGO\n`, 'SET LOCK_TIMEOUT -1;\nGO\n'] as const;
  return new SchemaFiles('mssql', schemaName).text(from, to, limits);
}

export class MssqlSchema implements SchemaStore {
  constructor(private readonly db: Database) {}

  version(): Promise<number> {
    return this.db.borrow({ pool: this.db.pool }, async (run) => {
      await checkServer(run);
      return readVersion(this.db, run);
    });
  }

  async migrate(to: number): Promise<void> {
    await migrate(this.db, to);
    if (to === SCHEMA_VERSION) await raiseCounters(this.db);
  }

  async verify(): Promise<void> {
    await this.refuseRowSecurity();
    await raiseCounters(this.db);
  }

  async setClock(at?: number): Promise<void> {
    const { db } = this;
    const real = 'CAST(SYSUTCDATETIME() AS datetime2(6))';
    const [row] = await db.in('autocommit')<{ now: number }>(`SELECT ${millis(real)} AS now`);
    const clock = at === undefined ? 'SYSUTCDATETIME()' : plus(real, String(Math.ceil(at - row!.now)));
    // The view depends on the clock's function, so the two are dropped and created together.
    const view = batchesOf(mssqlSchemaSql(db.schemaName, 0, Math.max(await this.version(), 1))).findLast((sql) =>
      sql.includes(`VIEW ${db.schema}.[message]`),
    );
    const batches = [
      `${BEGIN} DROP VIEW ${db.schema}.[message]; DROP FUNCTION ${db.schema}.[now];`,
      `CREATE FUNCTION ${db.schema}.[now]() RETURNS datetime2(6) AS BEGIN RETURN ${clock}; END;`,
      view!,
      'COMMIT',
    ];
    await db.borrow({ pool: db.pool }, async (run) => {
      for (const sql of batches) await run((request) => request.batch(sql));
    });
  }

  async clear(): Promise<void> {
    await this.db.in('autocommit')(
      clearedTables()
        .map((table) => `DELETE FROM ${this.db.schema}.[${table}];`)
        .join('\n'),
    );
  }

  /**
   * Throws if our tables have row-level security. A policy hides rows without an error, even from the owner, so
   * messages would wait for ever or lose their order.
   */
  private async refuseRowSecurity(): Promise<void> {
    const { db } = this;
    // The query is guarded, because Babelfish for PostgreSQL has no view sys.security_predicates.
    const found = await db.in('autocommit')<{ name: string }>(
      `IF OBJECT_ID(N'sys.security_predicates') IS NOT NULL
       SELECT DISTINCT OBJECT_NAME(p.target_object_id) AS name
       FROM sys.security_predicates p JOIN sys.security_policies s ON s.object_id = p.object_id
       WHERE s.is_enabled = 1 AND OBJECT_SCHEMA_NAME(p.target_object_id) = @schemaName`,
      { schemaName: db.schemaName },
    );
    const tables = allTables().filter((table) => found.some(({ name }) => name === table));
    if (tables.length === 0) return;
    throw new ConfigurationError(
      `Row-level security is set up on ${tables.map((table) => `${db.schemaName}.${table}`).join(', ')}, ` +
        'and would hide messages from workers. Take the tables of typeorm-outbox out of the security policy.',
    );
  }
}

import type { QueryRunner } from 'typeorm';
import { SCHEMA_VERSION, type SchemaStore } from '../../storage/store';
import { schemaScripts } from '../schema-files';
import { DATA_TABLES } from '../tables';
import { BEGIN, type Database, type Run } from './database';
import { millis, plus } from './sql';

/** The SQL that takes the named schema from one version to another, in batches that end with `GO`. */
export function mssqlSchemaSql(schemaName: string, from: number, to: number): string {
  return schemaScripts('mssql', from, to).join('\n').replaceAll('[outbox]', `[${schemaName}]`);
}

function batchesOf(schemaName: string, from: number, to: number): string[] {
  return mssqlSchemaSql(schemaName, from, to)
    .split(/^GO\s*$/m)
    .filter((sql) => sql.trim());
}

export class MssqlSchema implements SchemaStore {
  constructor(private readonly db: Database) {}

  version(): Promise<number> {
    return this.db.borrow({ pool: this.db.pool }, (run) => this.readVersion(run));
  }

  async migrate(to: number, runner?: QueryRunner): Promise<void> {
    const { db } = this;
    if (runner) {
      const session = { runner, assertLive: () => undefined };
      const apply = (): Promise<void> => this.apply((use) => db.inCaller(session, use), to);
      return runner.isTransactionActive ? apply() : runner.manager.transaction('READ COMMITTED', apply);
    }
    await db.borrow({ pool: db.pool }, async (run) => {
      await run((request) => request.batch(BEGIN));
      await this.apply(run, to);
      await run((request) => request.batch('COMMIT'));
    });
  }

  async setClock(at?: number): Promise<void> {
    const { db } = this;
    const real = 'CAST(SYSUTCDATETIME() AS datetime2(6))';
    const [row] = await db.in('autocommit')<{ now: number }>(`SELECT ${millis(real)} AS now`);
    const clock = at === undefined ? 'SYSUTCDATETIME()' : plus(real, String(Math.ceil(at - row!.now)));
    // The view reads the clock, so the two are made again together.
    const view = batchesOf(db.schemaName, 0, SCHEMA_VERSION).findLast((sql) =>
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
    await this.db.in('autocommit')(DATA_TABLES.map((table) => `DELETE FROM ${this.db.schema}.[${table}];`).join('\n'));
  }

  private async apply(run: Run, to: number): Promise<void> {
    const { schemaName } = this.db;
    // In short waits, since another instance's migration may take longer than the driver's request timeout.
    for (let isLocked = false; !isLocked;) {
      const { recordset } = await run((request) =>
        request.input('resource', `typeorm-outbox ${schemaName}`).query<{ status: number }>(
          `DECLARE @status int;
           EXEC @status = sp_getapplock @Resource = @resource, @LockMode = 'Exclusive', @LockTimeout = 500;
           IF @status < -1 THROW 50000, N'typeorm-outbox could not take the lock for its migration.', 1;
           SELECT @status AS status;`,
        ),
      );
      isLocked = recordset[0]!.status >= 0;
    }
    for (const sql of batchesOf(schemaName, await this.readVersion(run), to))
      await run((request) => request.batch(sql));
  }

  private async readVersion(run: Run): Promise<number> {
    const view = `${this.db.schema}.[schema_version]`;
    const read = async (sql: string): Promise<number | null> =>
      (await run((request) => request.query<{ value: number | null }>(sql))).recordset[0]!.value;
    if ((await read(`SELECT OBJECT_ID(N'${view}') AS value`)) === null) return 0;
    return (await read(`SELECT MAX(version) AS value FROM ${view}`)) ?? 0;
  }
}

import type { PoolClient } from 'pg';
import type { QueryRunner } from 'typeorm';
import type { SchemaStore } from '../../storage/store';
import { schemaScripts } from '../schema-files';
import { DATA_TABLES } from '../tables';
import type { Database, Query } from './database';
import { millis } from './instants';

/** The SQL that takes the named schema from one version to another. The files are written for `"outbox"`. */
export function postgresSchemaSql(schemaName: string, from: number, to: number): string {
  return schemaScripts('postgres', from, to).join('\n').replaceAll('"outbox"', `"${schemaName}"`);
}

export class PostgresSchema implements SchemaStore {
  constructor(private readonly db: Database) {}

  version(): Promise<number> {
    return this.readVersion(this.db.in('autocommit'));
  }

  async migrate(to: number, runner?: QueryRunner): Promise<void> {
    if (!runner) return this.db.transaction((query) => this.apply(query, to));
    const apply = async (): Promise<void> => this.apply(this.db.on((await runner.connect()) as PoolClient), to);
    return runner.isTransactionActive ? apply() : runner.manager.transaction('READ COMMITTED', apply);
  }

  async setClock(at?: number): Promise<void> {
    const query = this.db.in('autocommit');
    const [real] = await query<{ now: number }>(`SELECT ${millis('clock_timestamp()')} AS now`);
    const shift = at === undefined ? '' : ` + ${Math.ceil(at - real!.now)} * interval '1 millisecond'`;
    await query(
      `CREATE OR REPLACE FUNCTION ${this.db.schema}.now() RETURNS timestamptz LANGUAGE sql
       AS $$ SELECT clock_timestamp()${shift} $$`,
    );
  }

  async clear(): Promise<void> {
    await this.db.in('autocommit')(DATA_TABLES.map((table) => `DELETE FROM ${this.db.schema}.${table};`).join('\n'));
  }

  private async apply(query: Query, to: number): Promise<void> {
    // Held by the transaction rather than the session, so it also works through PgBouncer.
    await query('SELECT pg_advisory_xact_lock(hashtextextended($1, 0))', [`typeorm-outbox ${this.db.schemaName}`]);
    const from = await this.readVersion(query);
    if (from < to) await query(postgresSchemaSql(this.db.schemaName, from, to));
  }

  private async readVersion(query: Query): Promise<number> {
    // Read from the catalog table, since to_regclass can answer from a cache that predates the lock.
    const tables = await query(
      `SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = 'schema_version'`,
      [this.db.schemaName],
    );
    if (tables.length === 0) return 0;
    const [row] = await query<{ version: number }>(
      `SELECT coalesce(max(version), 0) AS version FROM ${this.db.schema}.schema_version`,
    );
    return row!.version;
  }
}

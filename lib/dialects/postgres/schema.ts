import type { QueryRunner } from 'typeorm';
import type { SchemaStore } from '../../storage/schema-version';
import { LOCK_WAIT_MS } from '../migration-target';
import { Migrator } from '../migrator';
import { SchemaFiles } from '../schema-files';
import { DATA_TABLES } from '../tables';
import type { Database } from './database';
import { millis } from './instants';
import { checkServer, PostgresMigration, readVersion } from './migration';

/** The SQL that takes the named schema from one version to another. */
export function postgresSchemaSql(schemaName: string, from: number, to: number): string {
  const limits = [`SET lock_timeout = ${LOCK_WAIT_MS};\n`, 'RESET lock_timeout;\n'] as const;
  return new SchemaFiles('postgres', schemaName).text(from, to, limits);
}

export class PostgresSchema implements SchemaStore {
  constructor(private readonly db: Database) {}

  async version(): Promise<number> {
    const query = this.db.in('autocommit');
    await checkServer(query);
    return readVersion(this.db, query);
  }

  migrate(to: number, runner?: QueryRunner): Promise<void> {
    const { schemaName } = this.db;
    const files = new SchemaFiles('postgres', schemaName);
    return new Migrator(new PostgresMigration(this.db), files, schemaName).migrate(to, runner);
  }

  async verify(): Promise<void> {}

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
}

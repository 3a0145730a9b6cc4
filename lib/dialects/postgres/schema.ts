import { ConfigurationError } from '../../contracts/errors';
import type { SchemaStore } from '../../storage/dialect';
import { SCHEMA_VERSION } from '../../storage/schema-version';
import { allTables, clearedTables } from '../../storage/tables';
import { LOCK_WAIT_MS } from '../migration-target';
import { SchemaFiles } from '../schema-files';
import type { Database } from './database';
import { millis } from './instants';
import { checkServer, migrate, readVersion } from './migration';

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
    // A role that only enqueues may not read schema_version, and start() asks for the version in such hosts too. So
    // first look in the catalog for the function that marks the current version.
    const marker = `${this.db.schema}.version_${SCHEMA_VERSION}`;
    if ((await query('SELECT 1 WHERE to_regproc($1) IS NOT NULL', [marker])).length > 0) return SCHEMA_VERSION;
    return readVersion(this.db, query);
  }

  async migrate(to: number): Promise<void> {
    await migrate(this.db, to);
    if (to === SCHEMA_VERSION) await this.raiseCounters();
  }

  async verify(): Promise<void> {
    await this.refuseRowSecurity();
    await this.raiseCounters();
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
    await this.db.in('autocommit')(
      clearedTables()
        .map((table) => `DELETE FROM ${this.db.schema}.${table};`)
        .join('\n'),
    );
  }

  /**
   * Throws if our tables have row-level security. A policy hides rows without an error, so messages would wait for ever
   * or lose their order.
   */
  private async refuseRowSecurity(): Promise<void> {
    const { db } = this;
    const tables = await db.in('autocommit')<{ name: string }>(
      `SELECT c.relname::text AS name FROM pg_catalog.pg_class c
       WHERE c.relnamespace = to_regnamespace($1) AND c.relname = ANY ($2::name[])
         AND (row_security_active(c.oid) OR EXISTS (SELECT FROM pg_catalog.pg_policy p WHERE p.polrelid = c.oid))
       ORDER BY 1`,
      [db.schema, allTables()],
    );
    if (tables.length === 0) return;
    throw new ConfigurationError(
      `Row-level security is set up on ${tables.map(({ name }) => `${db.schemaName}.${name}`).join(', ')}, ` +
        'and would hide messages from workers. Drop the policies on the tables of typeorm-outbox, and disable it there.',
    );
  }

  private async raiseCounters(): Promise<void> {
    await this.db.in('autocommit')(`SELECT ${this.db.schema}.raise_counters()`);
  }
}

import type { MigrationInterface, QueryRunner } from 'typeorm';
import { z } from 'zod';
import { SCHEMA_VERSION } from '../storage/schema-version';
import { integer, optionsObject, parseOrThrow } from '../support/parse';
import { schemaName } from '../support/settings';
import { dialectOf } from './dialects';

/** The options of {@link messagingMigration}. */
export interface MigrationOptions {
  /** The schema version to reach. It is explicit so that a migration does not change when the library is upgraded. */
  to: number;
  /** Default: `'outbox'`. */
  schema?: string;
}

/** The options of {@link schemaSql}. */
export interface SchemaSqlOptions extends Partial<MigrationOptions> {
  database: 'postgres' | 'mssql' | 'mysql' | 'mariadb';
  /** The version that the database has. Default: 0, for none. */
  from?: number;
}

const version = integer(1, SCHEMA_VERSION);
const migrationOptions = optionsObject({ to: version, schema: schemaName });
const sqlOptions = optionsObject({
  database: z.string(),
  from: integer(0, SCHEMA_VERSION).default(0),
  to: version.default(SCHEMA_VERSION),
  schema: schemaName,
});

/** TypeORM orders migrations by the timestamp that ends their names. This timestamp sorts before any application's. */
const TIMESTAMP = 1_000_000_000_000;

/**
 * A TypeORM migration that creates or upgrades the tables. Reverting it leaves the tables, since they may hold work.
 */
export function messagingMigration(options: MigrationOptions): new () => MigrationInterface {
  const { to, schema } = parseOrThrow(migrationOptions, options, 'Bad options of messagingMigration');
  return class MessagingMigration implements MigrationInterface {
    readonly name = `Messaging_${schema}_v${to}_${TIMESTAMP + to}`;

    async up(runner: QueryRunner): Promise<void> {
      await dialectOf(runner.connection.options.type).migrateOn(runner, schema, to);
    }

    async down(): Promise<void> {}
  };
}

/** The SQL that `migrate()` would run, for someone who applies it by hand. It holds no transaction control. */
export function schemaSql(options: SchemaSqlOptions): string {
  const { database, from, to, schema } = parseOrThrow(sqlOptions, options, 'Bad options of schemaSql');
  return dialectOf(database).schemaSql(schema, from, to);
}

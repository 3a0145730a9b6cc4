import type { DataSource, QueryRunner } from 'typeorm';
import { ConfigurationError } from '../contracts/errors';
import { Database as MssqlDatabase } from '../dialects/mssql/database';
import { mssqlDialect } from '../dialects/mssql/dialect';
import { migrate as migrateMssql } from '../dialects/mssql/migration';
import { mssqlSchemaSql } from '../dialects/mssql/schema';
import { mysqlDialect } from '../dialects/mysql/dialect';
import { mysqlSchemaSql } from '../dialects/mysql/scripts';
import { Database as PostgresDatabase } from '../dialects/postgres/database';
import { postgresDialect } from '../dialects/postgres/dialect';
import { migrate as migratePostgres } from '../dialects/postgres/migration';
import { postgresSchemaSql } from '../dialects/postgres/schema';
import type { Dialect } from '../storage/dialect';
import { Store } from '../storage/store';
import { quote } from '../support/text';
import { poolOf } from '../typeorm/application-pool';

interface SupportedDatabase {
  createStore(dataSource: DataSource, schema: string): Store;
  /** Migrates as one of TypeORM's migrations, which are given a runner. */
  migrateOn(runner: QueryRunner, schema: string, to: number): Promise<void>;
  schemaSql(schema: string, from: number, to: number): string;
}

function storeOn(open: (dataSource: DataSource, schema: string) => Dialect): SupportedDatabase['createStore'] {
  return (dataSource, schema) => new Store(open(dataSource, schema), poolOf(dataSource), schema);
}

const postgres: SupportedDatabase = {
  createStore: storeOn(postgresDialect),
  migrateOn: (runner, schema, to) => migratePostgres(new PostgresDatabase(runner.connection, schema), to, runner),
  schemaSql: postgresSchemaSql,
};

const mssql: SupportedDatabase = {
  createStore: storeOn(mssqlDialect),
  migrateOn: (runner, schema, to) => migrateMssql(new MssqlDatabase(runner.connection, schema), to, runner),
  schemaSql: mssqlSchemaSql,
};

const mysql: SupportedDatabase = {
  createStore: storeOn(mysqlDialect),
  // DDL would commit the runner's transaction, so MySQL migrates on a connection of its own.
  migrateOn: (runner, schema, to) => mysqlDialect(runner.connection, schema).schema.migrate(to),
  schemaSql: mysqlSchemaSql,
};

// No dialect imports its driver. Each takes it from the DataSource, so an application needs only the one that it uses.
const DIALECTS = new Map<string, SupportedDatabase>([
  ['postgres', postgres],
  ['mssql', mssql],
  ['mysql', mysql],
  ['mariadb', mysql],
]);

export function dialectOf(type: string): SupportedDatabase {
  const dialect = DIALECTS.get(type);
  if (dialect) return dialect;
  throw new ConfigurationError(
    `A DataSource of type ${quote(type)} is not supported. Use 'postgres', 'mysql', 'mariadb' or 'mssql'.`,
  );
}

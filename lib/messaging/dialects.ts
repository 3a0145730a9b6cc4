import type { DataSource } from 'typeorm';
import { ConfigurationError } from '../contracts/errors';
import { mssqlDialect } from '../dialects/mssql/dialect';
import { mssqlSchemaSql } from '../dialects/mssql/schema';
import { mysqlDialect } from '../dialects/mysql/dialect';
import { mysqlSchemaSql } from '../dialects/mysql/scripts';
import { postgresDialect } from '../dialects/postgres/dialect';
import { postgresSchemaSql } from '../dialects/postgres/schema';
import type { Dialect } from '../storage/dialect';
import { Store } from '../storage/store';
import { quote } from '../support/text';

interface SupportedDatabase {
  createStore(dataSource: DataSource, schema: string): Store;
  schemaSql(schema: string, from: number, to: number): string;
}

function storeOn(open: (dataSource: DataSource, schema: string) => Dialect): SupportedDatabase['createStore'] {
  return (dataSource, schema) => new Store(open(dataSource, schema), schema);
}

const mysql: SupportedDatabase = {
  createStore: storeOn(mysqlDialect),
  schemaSql: mysqlSchemaSql,
};

// No dialect imports its driver. Each takes it from the DataSource, so an application needs only the one that it uses.
const DIALECTS = new Map<string, SupportedDatabase>([
  ['postgres', { createStore: storeOn(postgresDialect), schemaSql: postgresSchemaSql }],
  ['mssql', { createStore: storeOn(mssqlDialect), schemaSql: mssqlSchemaSql }],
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

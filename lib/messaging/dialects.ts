import type { DataSource } from 'typeorm';
import { ConfigurationError } from '../core/errors';
import { quote } from '../core/text';
import { mssqlSchemaSql } from '../dialects/mssql/schema';
import { MssqlStore } from '../dialects/mssql/store';
import { postgresSchemaSql } from '../dialects/postgres/schema';
import { PostgresStore } from '../dialects/postgres/store';
import type { Store } from '../storage/store';

interface Dialect {
  createStore(dataSource: DataSource, schema: string): Store;
  schemaSql(schema: string, from: number, to: number): string;
}

// No dialect imports its driver. Each takes it from the DataSource, so an application needs only the one that it uses.
const DIALECTS = new Map<string, Dialect>([
  ['postgres', { createStore: (...args) => new PostgresStore(...args), schemaSql: postgresSchemaSql }],
  ['mssql', { createStore: (...args) => new MssqlStore(...args), schemaSql: mssqlSchemaSql }],
]);

export function dialectOf(type: string): Dialect {
  const dialect = DIALECTS.get(type);
  if (dialect) return dialect;
  throw new ConfigurationError(
    `A DataSource of type ${quote(type)} is not supported. Use 'postgres' (PostgreSQL) or 'mssql' (SQL Server).`,
  );
}

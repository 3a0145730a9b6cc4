import { DataSource, type DataSourceOptions } from 'typeorm';
import { flavourOf, isMssqlUrl, parseMssqlUrl } from '../launcher';

export type Dialect = 'postgres' | 'mssql' | 'mysql';

/** Any option of either driver, and `url` to connect somewhere else, such as through a proxy. */
export type Overrides = Partial<Extract<DataSourceOptions, { type: Dialect }>>;

const { DATABASE_URL } = process.env;

/** MariaDB has the dialect of MySQL. */
export const dialect: Dialect = isMssqlUrl(DATABASE_URL) ? 'mssql' : flavourOf(DATABASE_URL) ? 'mysql' : 'postgres';

/** How SQL names a table, view or routine of a schema. */
export function nameIn(schema: string, name: string): string {
  return dialect === 'mysql' ? `\`${schema}_${name}\`` : `"${schema}"."${name}"`;
}

/** An instant as text that SQL takes for a timestamp. */
export function timestamp(at: Date): string {
  return dialect === 'mysql' ? at.toISOString().slice(0, -1) : at.toISOString();
}

/** MySQL and MariaDB cannot roll DDL back. Child processes import this file too, and have no `test`. */
export const testTransactionalDdl = dialect === 'mysql' ? globalThis.test?.skip : globalThis.test;

/** `poolSize` works on both databases, and SQL Server's `options` add to those of the URL. */
export function dataSourceOptions(url = process.env.DATABASE_URL, overrides: Overrides = {}): DataSourceOptions {
  const { url: target = url, ...rest } = overrides;
  if (!target) throw new Error('DATABASE_URL is not set. Run database tests with `npm test -- <path>`.');
  if (!isMssqlUrl(target)) return { type: flavourOf(target) ?? 'postgres', url: target, ...rest } as DataSourceOptions;

  const { poolSize, pool, options, ...others } = rest as { poolSize?: number; pool?: object; options?: object };
  const parsed = parseMssqlUrl(target);
  return {
    type: 'mssql',
    ...parsed,
    ...others,
    options: { ...parsed.options, ...options },
    pool: { ...(poolSize !== undefined && { max: poolSize }), ...pool },
  };
}

/** An initialised DataSource on the test database. The caller destroys it. */
export async function connect(overrides: Overrides = {}): Promise<DataSource> {
  return new DataSource(dataSourceOptions(undefined, overrides)).initialize();
}

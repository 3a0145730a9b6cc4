import { DataSource, type DataSourceOptions } from 'typeorm';
import { isMssqlUrl, parseMssqlUrl } from '../launcher';

export type Dialect = 'postgres' | 'mssql';

/** Any option of either driver, and `url` to connect somewhere else, such as through a proxy. */
export type Overrides = Partial<Extract<DataSourceOptions, { type: Dialect }>>;

export const dialect: Dialect = isMssqlUrl(process.env.DATABASE_URL) ? 'mssql' : 'postgres';

/** `poolSize` works on both databases, and SQL Server's `options` add to those of the URL. */
export function dataSourceOptions(url = process.env.DATABASE_URL, overrides: Overrides = {}): DataSourceOptions {
  const { url: target = url, ...rest } = overrides;
  if (!target) throw new Error('DATABASE_URL is not set. Run database tests with `npm test -- <path>`.');
  if (!isMssqlUrl(target)) return { type: 'postgres', url: target, ...rest } as DataSourceOptions;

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

import { existsSync } from 'node:fs';
import path from 'node:path';
import { DataSource, type DataSourceOptions } from 'typeorm';
import { CommandUtils } from 'typeorm/commands/CommandUtils.js';
import { reasonOf, UsageError } from './errors';

const CONNECT_TIMEOUT_MS = 10_000;

export interface ConnectionFlags {
  readonly dataSource?: string;
  readonly url?: string;
}

/** The kind of the database, such as 'postgres', found without connecting. Undefined if no database is named. */
export async function databaseType(flags: ConnectionFlags, fallbackUrl?: string): Promise<string | undefined> {
  if (flags.dataSource !== undefined) return (await load(flags.dataSource)).options.type;
  const url = flags.url ?? fallbackUrl;
  return url === undefined ? undefined : optionsOf(url).type;
}

/** The DataSource that the flags name. It may not be connected yet. */
export async function findDataSource(flags: ConnectionFlags, fallbackUrl?: string): Promise<DataSource> {
  if (flags.dataSource !== undefined) return load(flags.dataSource);
  const url = flags.url ?? fallbackUrl;
  if (url === undefined)
    throw new UsageError('No database is named. Pass -d <file> or --url <url>, or set DATABASE_URL.');
  return new DataSource(optionsOf(url));
}

export async function connect(dataSource: DataSource): Promise<void> {
  if (dataSource.isInitialized) return;
  // Looking at messages must neither change the application's tables nor need its entities.
  const inert = { synchronize: false, migrationsRun: false, dropSchema: false, installExtensions: false, cache: false };
  // TypeORM keeps its old logger unless another is named.
  const silent = { logger: 'simple-console', logging: false, maxQueryExecutionTime: 0 } as const;
  dataSource.setOptions({ ...inert, ...silent, entities: [], subscribers: [], migrations: [] });
  // TypeORM made the query cache when the DataSource was constructed, and would connect it despite `cache: false`.
  dataSource.queryResultCache = undefined;
  try {
    await dataSource.initialize();
  } catch (error) {
    throw new Error(`Cannot connect to the database: ${reasonOf(error)}`, { cause: error });
  }
}

async function load(file: string): Promise<DataSource> {
  if (!existsSync(file)) throw new UsageError(`There is no data source file at '${file}'.`);
  try {
    return await CommandUtils.loadDataSource(path.resolve(file));
  } catch (error) {
    const hint = /\.[cm]?ts$/.test(file) ? ` For TypeScript, set NODE_OPTIONS='--import tsx'.` : '';
    throw new UsageError(`${reasonOf(error).replace(/\.?$/, '.')}${hint}`, { cause: error });
  }
}

/**
 * Turns a database URL into TypeORM's options. No error quotes the URL, because in a malformed URL the password could
 * be anywhere.
 */
function optionsOf(text: string): DataSourceOptions {
  const scheme = /^(postgres|postgresql|mssql|sqlserver|mysql|mariadb):\/\//i.exec(text)?.[1]?.toLowerCase();
  if (!scheme) throw new UsageError('The database URL must start with postgres://, mysql://, mariadb:// or mssql://.');
  try {
    // A URL for a Unix socket has a user and no host, which `pg` accepts and `URL` does not.
    const url = new URL(text.replace('@/', '@localhost/'));
    const [username, password, database] = [url.username, url.password, url.pathname.slice(1)].map(decodeURIComponent);
    if (scheme.startsWith('postgres')) return { type: 'postgres', url: text, connectTimeoutMS: CONNECT_TIMEOUT_MS };
    const login = { host: url.hostname.replace(/^\[|\]$/g, ''), username, password, database: database || undefined };
    const options = Object.fromEntries([...url.searchParams].map(([name, value]) => [name, typed(value)]));
    if (scheme === 'mysql' || scheme === 'mariadb') {
      // mysql2's `ssl` must be an object. An empty one turns on TLS, and checks the server's certificate.
      const extra = { ...options, ...(options.ssl === true && { ssl: {} }) };
      return { type: scheme, ...login, port: Number(url.port || 3306), connectTimeout: CONNECT_TIMEOUT_MS, extra };
    }
    return { type: 'mssql', ...login, port: Number(url.port || 1433), connectionTimeout: CONNECT_TIMEOUT_MS, options };
  } catch {
    throw new UsageError('The database URL is malformed. Check its port, and percent-encode the user and password.');
  }
}

function typed(value: string): string | number | boolean {
  if (/^(true|false)$/i.test(value)) return value.toLowerCase() === 'true';
  return /^\d+$/.test(value) ? Number(value) : value;
}

import type { DataSource, EntityManager } from 'typeorm';
import { mssqlAdapter } from './mssql-adapter';
import { mysqlAdapter } from './mysql-adapter';
import { postgresAdapter } from './postgres-adapter';
import type { DriverAdapter } from './driver-adapter';

const ADAPTERS: Record<string, DriverAdapter> = {
  postgres: postgresAdapter,
  mssql: mssqlAdapter,
  mysql: mysqlAdapter,
  mariadb: mysqlAdapter,
};

const primaryManagers = new WeakMap<DataSource, EntityManager>();

type Replicated = { replication?: { master: object }; extra?: object };
type Address = { url?: string; connectionString?: string; host?: string; port?: number };

export function adapterOf(dataSource: DataSource): DriverAdapter {
  return ADAPTERS[dataSource.options.type]!;
}

/** Text that is the same for DataSources that name their primary database alike. */
export function addressOf({ options, driver }: DataSource): string {
  const { replication, extra } = options as Replicated;
  const { url, host, port, connectionString } = { ...(replication?.master ?? options), ...extra } as Address;
  // A URL's credentials and its query do not say which database is meant, so they are left out.
  const server = (connectionString ?? url)?.replace(/^.*@|\?.*$/g, '');
  return JSON.stringify([options.type, server, host, port, driver.database]);
}

/**
 * The DataSource's manager, except that it never reads from a replica, which may lack the rows committed with a
 * message.
 */
export function primaryManager(dataSource: DataSource): EntityManager {
  const { manager } = dataSource;
  // A library such as typeorm-transactional may have put a transaction's manager there, which is on the primary
  // already.
  if (!(dataSource.options as Replicated).replication || manager.queryRunner) return manager;
  if (!primaryManagers.has(dataSource)) {
    const view = Object.create(dataSource, { defaultReplicationModeForReads: { value: () => 'master' } }) as DataSource;
    const own = view.createEntityManager();
    Object.defineProperty(view, 'manager', { value: own });
    primaryManagers.set(dataSource, own);
  }
  return primaryManagers.get(dataSource)!;
}

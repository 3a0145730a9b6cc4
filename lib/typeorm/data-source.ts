import type { DataSource, EntityManager } from 'typeorm';
import { MessagingError } from '../contracts/errors';
import { mssqlConnections } from './mssql-connections';
import { mysqlConnections } from './mysql-connections';
import { postgresConnections } from './postgres-connections';
import type { Connections } from './witness';

const CONNECTIONS: Record<string, Connections> = {
  postgres: postgresConnections,
  mssql: mssqlConnections,
  mysql: mysqlConnections,
  mariadb: mysqlConnections,
};

const primaryManagers = new WeakMap<DataSource, EntityManager>();

type Replicated = { replication?: { master: object }; extra?: object };
type Address = { url?: string; connectionString?: string; host?: string; port?: number };

export function connectionsOf(dataSource: DataSource): Connections {
  return CONNECTIONS[dataSource.options.type]!;
}

/** Whether `destroy()` has been called. TypeORM's own flag changes only once the last connection has closed. */
export function isClosed(dataSource: DataSource): boolean {
  return !dataSource.isInitialized || connectionsOf(dataSource).isClosing(dataSource);
}

/** The error for a DataSource that {@link isClosed}. */
export function closedError(dataSource: DataSource): Error {
  return connectionsOf(dataSource).closedBy?.(dataSource) ?? new MessagingError('The DataSource has been destroyed.');
}

/** Text that is the same for DataSources that name their primary database alike. */
export function addressOf({ options, driver }: DataSource): string {
  const { replication, extra } = options as Replicated;
  const { url, host, port, connectionString } = { ...(replication?.master ?? options), ...extra } as Address;
  // What comes before the host of a URL names the user, not the database.
  const server = (connectionString ?? url)?.replace(/^.*@|\?.*$/g, '');
  return JSON.stringify([options.type, server, host, port, driver.database]);
}

/** The DataSource's manager, except that it never reads from a replica, which may lack what came with a message. */
export function primaryManager(dataSource: DataSource): EntityManager {
  const { manager } = dataSource;
  // A library for ambient transactions may have put the manager of one there.
  if (!(dataSource.options as Replicated).replication || manager.queryRunner) return manager;
  if (!primaryManagers.has(dataSource)) {
    const view = Object.create(dataSource, { defaultReplicationModeForReads: { value: () => 'master' } }) as DataSource;
    const own = view.createEntityManager();
    Object.defineProperty(view, 'manager', { value: own });
    primaryManagers.set(dataSource, own);
  }
  return primaryManagers.get(dataSource)!;
}

import type { DataSource } from 'typeorm';
import { ConfigurationError } from '../contracts/errors';
import { requireFields, requireMethods } from '../drivers/internals';
import { requireConnectionInternals, requirePoolInternals } from '../drivers/mysql2';
import type { Connection, Mysql2, Pool } from '../drivers/mysql2';
import { notConnected } from './internals';

interface PoolOptions {
  readonly connectionLimit?: number;
  readonly flags?: string | readonly string[];
}

/** The parts of TypeORM's MysqlDriver that are used. Taking `mysql2` from it means that we never load it ourselves. */
interface Driver {
  readonly mysql: Mysql2;
  readonly pool?: Pool;
  /** In place of `pool`, with the option `replication`. */
  readonly poolCluster?: { readonly _nodes: { readonly MASTER?: { readonly pool: Pool } } };
  readonly options: { readonly replication?: { readonly master: object; readonly restoreNodeTimeout?: number } };
  createConnectionOptions(options: object, credentials: object): PoolOptions;
  obtainMasterConnection(): Promise<Connection>;
}

const checked = new WeakSet<Driver | Pool>();

function driverOf(dataSource: DataSource): Driver {
  const driver = dataSource.driver as unknown as Driver;
  if (checked.has(driver)) return driver;
  if (!('createPoolPromise' in driver.mysql)) {
    throw new ConfigurationError(
      'The DataSource connects through the package mysql, which typeorm-outbox does not support. ' +
        "Install mysql2, and on TypeORM 0.3 set connectorPackage: 'mysql2'.",
    );
  }
  requireMethods('mysql2', 'mysql2', driver.mysql, ['createPool', 'createQuery']);
  requireMethods('TypeORM', 'driver', driver, ['createConnectionOptions', 'obtainMasterConnection']);
  const query = driver.mysql.createQuery({ sql: '' }, undefined, () => undefined, {});
  requireMethods('mysql2', 'Query', query, ['execute']);
  checked.add(driver);
  return driver;
}

export function mysql2Of(dataSource: DataSource): Mysql2 {
  return driverOf(dataSource).mysql;
}

/** The application's pool of connections to the primary, until `destroy()` is called. */
export function mysqlPool(dataSource: DataSource): Pool | undefined {
  const { pool, poolCluster } = driverOf(dataSource);
  if (poolCluster) requireFields('mysql2', 'PoolCluster', poolCluster, ['_nodes']);
  const primary = pool ?? poolCluster?._nodes.MASTER?.pool;
  if (primary && !checked.has(primary)) {
    requirePoolInternals(primary);
    checked.add(primary);
  }
  return primary?._closed ? undefined : primary;
}

/** A connection of the application's pool. */
export async function obtainMysql(dataSource: DataSource): Promise<Connection> {
  const driver = driverOf(dataSource);
  if (!driver.pool && !driver.poolCluster) throw notConnected();
  const dropped = mysqlPool(dataSource) ? undefined : droppedPrimary(dataSource);
  if (dropped) throw dropped;
  const connection = await driver.obtainMasterConnection();
  try {
    requireConnectionInternals(connection);
  } catch (error) {
    connection.release();
    throw error;
  }
  return connection;
}

const RESTORE_NODE = 'Set restoreNodeTimeout, such as 1000, in the option replication of the DataSource';

/** With `replication`, mysql2 gives a server up after five failures to connect. By default it never tries again. */
export function replicationWarning(dataSource: DataSource): string | undefined {
  const { replication } = driverOf(dataSource).options;
  if (!replication || replication.restoreNodeTimeout) return undefined;
  return `If the primary database restarts, mysql2 will drop it from the DataSource for good. ${RESTORE_NODE}.`;
}

/** The error for a DataSource whose primary mysql2 has given up, as {@link replicationWarning} warns. */
export function droppedPrimary(dataSource: DataSource): ConfigurationError | undefined {
  const nodes = driverOf(dataSource).poolCluster?._nodes;
  if (!nodes || nodes.MASTER) return undefined;
  return new ConfigurationError(
    'mysql2 has dropped the primary database from the DataSource for good, after it failed to connect several times. ' +
      `${RESTORE_NODE}, and restart this process.`,
  );
}

/** Whether the application's pool would lend a connection without making anyone wait. */
export function hasSpareConnection(dataSource: DataSource): boolean {
  const pool = mysqlPool(dataSource);
  return !!pool && (pool._freeConnections.length > 0 || pool._allConnections.length < mysqlPoolSize(dataSource));
}

/** How the application connects to its primary. */
export function mysqlOptions(dataSource: DataSource): PoolOptions {
  const driver = driverOf(dataSource);
  return driver.createConnectionOptions(driver.options, driver.options.replication?.master ?? driver.options);
}

export function mysqlPoolSize(dataSource: DataSource): number {
  // To mysql2, 0 means no limit. No server takes more than this.
  return Number(mysqlOptions(dataSource).connectionLimit ?? 10) || 100_000;
}

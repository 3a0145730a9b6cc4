import type { Client, ClientBase, ClientConfig, Pool, PoolConfig } from 'pg';
import type { DataSource } from 'typeorm';
import { ConfigurationError } from '../contracts/errors';
import { requireFields, requireMethods } from '../drivers/internals';
import { cancelStatement } from '../drivers/postgres-cancel';
import { endConnection, ignoreErrorEvents } from '../drivers/postgres-client';
import { statementSender, type QueryClass, type Send } from '../drivers/postgres-statement';
import { missingPool } from './internals';

type Pg = typeof import('pg');
type ClientClass = (new (config?: ClientConfig) => Client) & { readonly Query?: QueryClass };

/** The parts of TypeORM's PostgresDriver that are used. Taking `pg` from it means that we never load it ourselves. */
interface Driver {
  readonly master?: Pool;
  readonly postgres: Pg;
}

/** How the application reaches its primary. */
export interface PostgresDriver {
  readonly pg: Pg;
  readonly pool: Pool;
  /** The class of the pool's connections, which `extra.Client` may have replaced. */
  readonly Client: ClientClass;
  readonly send: Send;
}

const drivers = new WeakMap<DataSource, PostgresDriver>();

const toEvict = new WeakSet<ClientBase>();

/** The driver of a connected DataSource. Each pool is checked once, and `initialize()` makes a new one. */
export function postgresDriver(dataSource: DataSource): PostgresDriver {
  const driver = dataSource.driver as unknown as Driver;
  if (!driver.master) throw missingPool(driver, dataSource.isInitialized);
  let known = drivers.get(dataSource);
  if (known?.pool !== driver.master) {
    requireFields('TypeORM', 'driver', driver, ['connectedQueryRunners']);
    known = checkDriver(driver.postgres, driver.master);
    drivers.set(dataSource, known);
  }
  return known;
}

/**
 * Like {@link postgresDriver}, but it also works after `destroy()`, when connections of our own have yet to finish or
 * be ended.
 */
export function lastPostgresDriver(dataSource: DataSource): PostgresDriver {
  const isConnected = Boolean((dataSource.driver as unknown as Driver).master);
  return (isConnected ? undefined : drivers.get(dataSource)) ?? postgresDriver(dataSource);
}

export function postgresPoolSize(dataSource: DataSource): number {
  return postgresDriver(dataSource).pool.options.max ?? 10;
}

/** The options of the application's pool as they are now, for a connection of our own. */
export function connectionOptions({ pool }: PostgresDriver, overrides: PoolConfig): PoolConfig {
  // The password is not enumerable, so a spread would drop it.
  const options = Object.defineProperties({}, Object.getOwnPropertyDescriptors(pool.options));
  return Object.assign(options, overrides);
}

/** Asks the server to abort the statement that a client is waiting for, if there is one. */
export function cancelPostgres(dataSource: DataSource, client: ClientBase): void {
  const { Client, pool } = lastPostgresDriver(dataSource);
  cancelStatement(client as Client, () => new Client(pool.options));
}

/** Lets a connection of the application's finish its transaction, and ends it when it is given back to the pool. */
export function evictOnRelease(client: ClientBase): void {
  toEvict.add(client);
}

function checkDriver(pg: Pg, pool: Pool): PostgresDriver {
  requireMethods('TypeORM', 'driver.postgres', pg, ['Client', 'Pool', 'Query']);
  requireMethods('TypeORM', 'driver.master', pool, ['connect', 'on']);
  requireMethods('pg', 'Pool', pool, ['_pulseQueue']);
  requireFields('pg', 'Pool', pool, ['options', 'ending']);
  const Client = (pool.options.Client ?? pg.Client) as ClientClass;
  const Query = Client.Query ?? (pg.Query as unknown as QueryClass);
  // Only the queries of the native bindings are promises.
  if ('then' in Query.prototype) throw nativeRefused();
  requireMethods('pg', 'Connection', pg.Connection?.prototype, [
    'parse',
    'bind',
    'execute',
    'sync',
    'requestSsl',
    'cancel',
  ]);
  const send = statementSender(Query, pg.types);
  pool.on('acquire', ignoreErrorEvents).on('release', (_, client) => {
    if (toEvict.has(client)) endConnection(client);
  });
  return { pg, pool, Client, send };
}

function nativeRefused(): ConfigurationError {
  return new ConfigurationError(
    'The DataSource connects through pg-native, which typeorm-outbox does not support. TypeORM uses it whenever it is ' +
      "installed. Set nativeDriver: false in the DataSource's options. TypeORM 0.3 ignores that: uninstall pg-native, " +
      "or set extra: { Client: require('pg').Client }. NODE_PG_FORCE_NATIVE must not be set.",
  );
}

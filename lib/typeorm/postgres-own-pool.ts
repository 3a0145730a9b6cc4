import type { Client, Pool, PoolClient, PoolConfig } from 'pg';
import type { DataSource } from 'typeorm';
import { within } from '../support/waiting';
import { connectionOptions, lastPostgresDriver, postgresDriver } from './postgres-driver';

/** How long the server has to confirm the end of a connection. */
const END_TIMEOUT_MS = 250;

const ignore = (): void => undefined;

export interface OwnPool {
  readonly pool: Pool;
  /** Ends every connection, even one that is busy or still connecting. Never rejects. */
  close(): Promise<void>;
}

/** A pool of our own whose connections are made as the application's are: with its class, options and hooks. */
export function openOwnPool(dataSource: DataSource, limits: PoolConfig): OwnPool {
  const driver = postgresDriver(dataSource);
  const overrides = { min: 0, keepAlive: true, ...limits };
  const clients = new Set<Client>();
  // The pool tells of a client only once it has connected, and close() must also reach those still trying.
  function TrackedClient(): Client {
    // The options are read for each connection, since an application may change its pool's password or host while it
    // runs.
    const current = lastPostgresDriver(dataSource);
    const client = new current.Client(connectionOptions(current, overrides));
    clients.add(client);
    return client.once('end', () => clients.delete(client)).on('error', ignore);
  }
  const Client = TrackedClient as unknown as PoolConfig['Client'];
  const pool = new driver.pg.Pool(connectionOptions(driver, { ...overrides, Client }));
  // The pool replaces an idle connection that dies. If that fails too, the next statement reports it.
  pool.on('error', ignore);
  const connect = pool.connect.bind(pool) as () => Promise<PoolClient>;
  pool.connect = () => {
    const connected = connect();
    // The pool hands out an idle connection in `process.nextTick`, which never comes under a test's fake timers.
    // This is the private method that it would call there. `postgresDriver` has checked that it exists.
    if (pool.idleCount > 0) (pool as unknown as { _pulseQueue(): void })._pulseQueue();
    return connected;
  };
  return {
    pool,
    async close() {
      if (pool.ending) return;
      void pool.end();
      await Promise.all([...clients].map(endClient));
    },
  };
}

/** Ends a connection, and destroys its socket if the server does not confirm the end in time. */
async function endClient(client: Client): Promise<void> {
  // Without an error, a client that is still connecting would never tell the pool, whose timer would keep the process alive.
  await within(END_TIMEOUT_MS, 'The server', client.end()).catch((error: Error) =>
    client.connection.stream.destroy(error),
  );
}

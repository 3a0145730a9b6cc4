import type { Client, ClientBase, Pool } from 'pg';
import type { DataSource } from 'typeorm';
import { endConnection, requireClientInternals } from '../drivers/postgres-client';
import { READ_ONLY } from '../drivers/postgres-errors';
import { monitorOf, PostgresTransactionMonitor } from '../drivers/postgres-monitor';
import { OwnRole } from '../drivers/postgres-role';
import type { DriverAdapter, SessionDefaults } from './driver-adapter';
import { connectionOf, requireConnection } from './internals';
import {
  cancelPostgres,
  evictOnRelease,
  lastPostgresDriver,
  postgresDriver,
  postgresPoolSize,
} from './postgres-driver';

const READ_DEFAULTS = `SELECT current_setting('default_transaction_isolation') = 'read committed' AS "isReadCommitted",
  current_setting('transaction_read_only') = 'on' AS "isReadOnly", current_setting('role') AS role`;

/**
 * The defaults of each connection of a pool, so that they are read once. If one connection's turn out to have changed,
 * those of all are forgotten, since the cause is usually a failover or a new setting of the server.
 */
const knownDefaults = new WeakMap<Pool, WeakMap<ClientBase, SessionDefaults>>();

/** The role of each connection whose defaults have been read. Only those connections hold acknowledgements. */
const ownRoles = new WeakMap<ClientBase, OwnRole>();

/** The text of a commit, by TypeORM's `commitTransaction` function that sends it. */
const commitTexts = new WeakMap<object, Promise<string | undefined>>();

export const postgresAdapter: DriverAdapter = {
  async send(runner, assertLive, sql, values) {
    await runner.connect();
    assertLive();
    const client = requireConnection<Client>(runner);
    try {
      return [{ rows: await lastPostgresDriver(runner.connection).send(client, sql, values as unknown[] | undefined) }];
    } catch (error) {
      if ((error as { code?: string } | undefined)?.code === READ_ONLY) evictOnRelease(client);
      throw error;
    }
  },

  async discard(runner) {
    if (runner.isReleased) return;
    const client = (await runner.connect()) as Client;
    cancelPostgres(runner.connection, client);
    endConnection(client);
    await runner.release();
  },

  async sessionDefaults(runner) {
    const client = requireConnection<Client>(runner);
    const known = watchPool(runner.connection);
    if (!known.has(client)) {
      const { send } = postgresDriver(runner.connection);
      const [found] = (await send(client, READ_DEFAULTS)) as [SessionDefaults & { role: string }];
      known.set(client, found);
      ownRoles.set(client, new OwnRole(client, send, found.role));
    }
    return known.get(client)!;
  },

  monitor(runner) {
    const client = requireConnection<Client>(runner);
    requireClientInternals(client);
    return new PostgresTransactionMonitor(client, ownRoles.get(client));
  },

  autocommits(runner) {
    const client = connectionOf<Client>(runner);
    return client !== undefined && monitorOf(client).status === 'idle';
  },

  commitText(runner) {
    const commit = Reflect.get(runner, 'commitTransaction') as object;
    if (!commitTexts.has(commit)) commitTexts.set(commit, recordCommitText(runner.connection));
    return commitTexts.get(commit)!;
  },

  poolSize: postgresPoolSize,
  isClosing: (dataSource) => (dataSource.driver as { master?: Pool }).master?.ending ?? true,
  dropReadOnly: (dataSource) => void watchPool(dataSource),
};

/** Monitors every connection that the pool lends from now on, and gives what is known of their defaults. */
function watchPool(dataSource: DataSource): WeakMap<ClientBase, SessionDefaults> {
  const { pool } = postgresDriver(dataSource);
  if (!knownDefaults.has(pool)) {
    knownDefaults.set(pool, new WeakMap());
    pool.on('acquire', monitorOf).on('release', (_, client) => {
      const monitor = monitorOf(client);
      if (monitor.defaultsMayHaveChanged) knownDefaults.set(pool, new WeakMap());
      monitor.defaultsMayHaveChanged = false;
      if (monitor.wasReadOnly) endConnection(client);
    });
  }
  return knownDefaults.get(pool)!;
}

/**
 * Has TypeORM commit on a runner with no connection and no subscribers, to see what it would send. Resolves with
 * undefined unless that is exactly one statement, and the acknowledgement then takes a round trip of its own.
 */
async function recordCommitText(dataSource: DataSource): Promise<string | undefined> {
  const sent: string[] = [];
  const runner = Object.assign(dataSource.driver.createQueryRunner('master'), {
    isTransactionActive: true,
    transactionDepth: 1,
    broadcaster: { broadcast: () => Promise.resolve() },
    connect: () => Promise.reject(new Error('This runner only records its statements.')),
    query: (text: string) => Promise.resolve(void sent.push(text)),
  });
  return runner.commitTransaction().then(
    () => (sent.length === 1 ? sent[0] : undefined),
    () => undefined,
  );
}

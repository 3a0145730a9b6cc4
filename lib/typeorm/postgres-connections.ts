import type { Client, ClientBase, Pool } from 'pg';
import type { DataSource, QueryRunner } from 'typeorm';
import { READ_ONLY } from '../drivers/postgres-errors';
import {
  discardPostgres,
  lastPostgresDriver,
  postgresDriver,
  postgresPoolSize,
  retirePostgres,
} from './postgres-driver';
import { OwnRole } from './postgres-role';
import { wireOf, WitnessedTransaction } from './postgres-wire';
import type { DriverAdapter } from './witness';

type Inspection = Awaited<ReturnType<DriverAdapter['inspect']>> & { readonly role: string };

const INSPECT = `SELECT current_setting('default_transaction_isolation') = 'read committed' AS "isReadCommitted",
  current_setting('transaction_read_only') = 'on' AS "isReadOnly", current_setting('role') AS role`;

/** What was found of each connection of a pool. All is forgotten when one of them turns out to have changed. */
const inspections = new WeakMap<Pool, WeakMap<ClientBase, Inspection>>();

/** For each connection that has been inspected, and so may hold an acknowledgement. */
const ownRoles = new WeakMap<ClientBase, OwnRole>();

/** By TypeORM's `commitTransaction` function. */
const commitTexts = new WeakMap<object, Promise<string | undefined>>();

const clientOf = (runner: QueryRunner): Client =>
  (runner as unknown as { databaseConnection: Client }).databaseConnection;

export const postgresAdapter: DriverAdapter = {
  async send(runner, assertLive, sql, values) {
    const client = (await runner.connect()) as Client;
    assertLive();
    try {
      return [{ rows: await lastPostgresDriver(runner.connection).send(client, sql, values as unknown[] | undefined) }];
    } catch (error) {
      if ((error as { code?: string } | undefined)?.code === READ_ONLY) retirePostgres(client);
      throw error;
    }
  },

  discard: discardPostgres,
  poolSize: postgresPoolSize,

  isClosing: (dataSource) => (dataSource.driver as { master?: Pool }).master?.ending ?? true,

  dropReadOnly: (dataSource) => void inspectionsOf(dataSource),

  async inspect(runner) {
    const client = clientOf(runner);
    const known = inspectionsOf(runner.connection);
    if (!known.has(client)) {
      const [found] = await postgresDriver(runner.connection).send(client, INSPECT);
      known.set(client, found as Inspection);
      ownRoles.set(client, new OwnRole(client, postgresDriver(runner.connection).send, (found as Inspection).role));
    }
    return known.get(client)!;
  },

  witness(runner) {
    const client = clientOf(runner);
    return new WitnessedTransaction(wireOf(client), client, ownRoles.get(client));
  },

  autocommits(runner) {
    const client = clientOf(runner) as Client | undefined;
    return client !== undefined && wireOf(client).status === 'I';
  },

  commitText(runner) {
    const commit = Reflect.get(runner, 'commitTransaction') as object;
    if (!commitTexts.has(commit)) commitTexts.set(commit, rehearseCommit(runner.connection));
    return commitTexts.get(commit)!;
  },
};

function inspectionsOf(dataSource: DataSource): WeakMap<ClientBase, Inspection> {
  const { pool } = postgresDriver(dataSource);
  if (!inspections.has(pool)) {
    inspections.set(pool, new WeakMap());
    pool.on('acquire', wireOf).on('release', (_, client) => {
      const wire = wireOf(client);
      if (wire.hasChanged) inspections.set(pool, new WeakMap());
      wire.hasChanged = false;
      if (wire.wasReadOnly) retirePostgres(client);
    });
  }
  return inspections.get(pool)!;
}

/** Has TypeORM commit on a runner with no connection and no subscribers, to see what it would send. */
async function rehearseCommit(dataSource: DataSource): Promise<string | undefined> {
  const sent: string[] = [];
  const runner = Object.assign(dataSource.driver.createQueryRunner('master'), {
    isTransactionActive: true,
    transactionDepth: 1,
    broadcaster: { broadcast: () => Promise.resolve() },
    connect: () => Promise.reject(new Error('A rehearsal has no connection.')),
    query: (text: string) => Promise.resolve(void sent.push(text)),
  });
  return runner.commitTransaction().then(
    () => (sent.length === 1 ? sent[0] : undefined),
    () => undefined,
  );
}

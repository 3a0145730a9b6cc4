import type { DataSource, QueryRunner } from 'typeorm';
import { NoTransactionError } from '../contracts/errors';
import { sever, type Connection, type Pool } from '../drivers/mysql2';
import {
  connectionOf,
  droppedPrimary,
  mysql2Of,
  mysqlOptions,
  mysqlPool,
  mysqlPoolSize,
  replicationWarning,
} from './mysql-driver';
import { sendText } from '../drivers/mysql-statement';
import { PROBE, wireOf, WitnessedTransaction } from './mysql-wire';
import type { DriverAdapter } from './witness';

const KILL_TIMEOUT_MS = 5000;

const watched = new WeakSet<Pool>();

export const mysqlAdapter: DriverAdapter = {
  async send(runner, assertLive, sql) {
    const wire = wireOf(mysql2Of(runner.connection), (await runner.connect()) as Connection);
    assertLive();
    const results = await wire.sendInTransaction(sql);
    if (results) return results;
    throw new NoTransactionError('The transaction has ended. The server ends one by itself at a deadlock, and at DDL.');
  },

  preventCommit(runner) {
    const wire = wireOf(mysql2Of(runner.connection), connectionOf(runner)!);
    if (!wire.hasEnded) wire.isDoomed = true;
  },

  discard: discardMysql,
  poolSize: mysqlPoolSize,
  isClosing: (dataSource) => mysqlPool(dataSource) === undefined,
  closedBy: droppedPrimary,
  warning: replicationWarning,

  dropReadOnly(dataSource) {
    const pool = mysqlPool(dataSource);
    if (!pool || watched.has(pool)) return;
    watched.add(pool.on('acquire', (connection: Connection) => wireOf(mysql2Of(dataSource), connection)));
  },

  // A privileged user may write to a read-only server, so only a refusal tells. The default level is REPEATABLE READ.
  inspect: () => Promise.resolve({ isReadOnly: false, isReadCommitted: false }),

  witness: (runner) => new WitnessedTransaction(wireOf(mysql2Of(runner.connection), connectionOf(runner)!)),

  autocommits(runner) {
    const connection = connectionOf(runner);
    return connection !== undefined && wireOf(mysql2Of(runner.connection), connection).hasEnded;
  },

  // The application's connections take one statement at a time.
  commitText: () => Promise.resolve(undefined),
};

/** Ends a connection and its session. The server would notice only after the statement that it is running. */
export function abortMysql(dataSource: DataSource, connection: Connection): void {
  const { threadId, _command: running } = connection;
  sever(connection);
  if (!running?.sql || running.sql === PROBE) return;
  const mysql = mysql2Of(dataSource);
  const pool = mysql.createPool({ ...mysqlOptions(dataSource), connectTimeout: KILL_TIMEOUT_MS, maxIdle: undefined });
  const timer = setTimeout(finish, KILL_TIMEOUT_MS).unref();
  function finish(): void {
    clearTimeout(timer);
    pool._allConnections.toArray().forEach(sever);
  }
  // After a restart or a failover the id may be that of another session, so its statement must be ours too.
  const kill = async (killer: Connection): Promise<void> => {
    const look = `SELECT LEFT(info, 60) AS text FROM information_schema.processlist WHERE id = ${threadId}`;
    const [session] = (await sendText(mysql, killer, look))[0]!.rows as { text: string | null }[];
    if (session?.text && running.sql!.includes(session.text)) await sendText(mysql, killer, `KILL ${threadId}`);
  };
  pool.getConnection((error, killer) => (error ? finish() : void kill(killer).then(finish, finish)));
}

/** Ends a runner's connection without waiting for what it is doing, which rolls back its transaction. */
async function discardMysql(runner: QueryRunner): Promise<void> {
  if (runner.isReleased) return;
  abortMysql(runner.connection, (await runner.connect()) as Connection);
  await runner.release();
}

import type { DataSource, QueryRunner } from 'typeorm';
import { NoTransactionError } from '../contracts/errors';
import { monitorOf, MysqlTransactionMonitor, PROBE, type ConnectionMonitor } from '../drivers/mysql-monitor';
import { sendText } from '../drivers/mysql-statement';
import { destroyConnection, openConnections, type Connection, type Mysql2, type Pool } from '../drivers/mysql2';
import type { DriverAdapter } from './driver-adapter';
import { connectionOf, requireConnection } from './internals';
import { droppedPrimary, mysql2Of, mysqlOptions, mysqlPool, mysqlPoolSize, replicationWarning } from './mysql-driver';

const KILL_TIMEOUT_MS = 5000;

const watchedPools = new WeakSet<Pool>();

export const mysqlAdapter: DriverAdapter = {
  async send(runner, assertLive, sql) {
    await runner.connect();
    assertLive();
    const results = await monitorOfRunner(runner).sendInTransaction(sql);
    if (results) return results;
    throw new NoTransactionError('The transaction has ended. The server ends one by itself at a deadlock, and at DDL.');
  },

  preventCommit(runner) {
    const monitor = monitorOfRunner(runner);
    if (!monitor.hasEnded) monitor.isRollbackOnly = true;
  },

  async discard(runner) {
    if (runner.isReleased) return;
    abortMysql(runner.connection, (await runner.connect()) as Connection);
    await runner.release();
  },

  // A privileged user may write to a read-only server, so only a refusal tells. The default level is REPEATABLE READ.
  sessionDefaults: () => Promise.resolve({ isReadOnly: false, isReadCommitted: false }),

  monitor: (runner) => new MysqlTransactionMonitor(monitorOfRunner(runner)),
  autocommits: (runner) => connectionOf(runner) !== undefined && monitorOfRunner(runner).hasEnded,

  // The application's connections take one statement at a time, so nothing can be sent together with the COMMIT.
  commitText: () => Promise.resolve(undefined),

  poolSize: mysqlPoolSize,
  isClosing: (dataSource) => mysqlPool(dataSource) === undefined,
  closedBy: droppedPrimary,
  warning: replicationWarning,

  // A connection that has a monitor leaves the pool by itself once it has answered "read-only".
  dropReadOnly(dataSource) {
    const pool = mysqlPool(dataSource);
    if (!pool || watchedPools.has(pool)) return;
    watchedPools.add(pool);
    pool.on('acquire', (connection: Connection) => monitorOf(mysql2Of(dataSource), connection));
  },
};

function monitorOfRunner(connected: QueryRunner): ConnectionMonitor {
  return monitorOf(mysql2Of(connected.connection), requireConnection(connected));
}

/**
 * Ends a connection and its session. The server notices a closed socket only after the statement that it is running,
 * and keeps the session's locks until then. So if a statement is running, a new connection kills the session.
 */
export function abortMysql(dataSource: DataSource, connection: Connection): void {
  const { threadId, _command: running } = connection;
  destroyConnection(connection);
  const sql = running?.sql;
  if (!sql || sql === PROBE) return;
  const mysql = mysql2Of(dataSource);
  const pool = mysql.createPool({ ...mysqlOptions(dataSource), connectTimeout: KILL_TIMEOUT_MS, maxIdle: undefined });
  const timer = setTimeout(finish, KILL_TIMEOUT_MS).unref();
  function finish(): void {
    clearTimeout(timer);
    openConnections(pool).forEach(destroyConnection);
  }
  pool.getConnection((error, other) => {
    if (error) finish();
    else killIfRunning(mysql, other, threadId, sql).then(finish, finish);
  });
}

/**
 * After a restart or a failover the id may be that of another session, so the session must be running our statement.
 */
async function killIfRunning(mysql: Mysql2, connection: Connection, threadId: number, sql: string): Promise<void> {
  const look = `SELECT LEFT(info, 60) AS text FROM information_schema.processlist WHERE id = ${threadId}`;
  const [session] = (await sendText(mysql, connection, look))[0]!.rows as { text: string | null }[];
  if (session?.text && sql.includes(session.text)) await sendText(mysql, connection, `KILL ${threadId}`);
}

import type { Request } from 'mssql';
import { destroyConnection, sendBatch, type Parameters, type Transaction } from '../drivers/mssql';
import { MssqlTransactionMonitor } from '../drivers/mssql-monitor';
import type { DriverAdapter } from './driver-adapter';
import { connectionOf, requireConnection } from './internals';
import { isMssqlConnected, mssqlOf, mssqlPoolSize, requestOn } from './mssql-driver';

export const mssqlAdapter: DriverAdapter = {
  async send(runner, assertLive, sql, values) {
    const mssql = mssqlOf(runner.connection);
    const send = (request: Request): Promise<unknown[]> =>
      sendBatch(mssql, request, sql, values as Parameters | undefined);
    return [{ rows: await requestOn(runner, send, assertLive) }];
  },

  async discard(runner) {
    if (runner.isReleased) return;
    await runner.release();
    const transaction = connectionOf<Transaction>(runner);
    if (!transaction) return;
    // Only the end of its transaction gives a connection back to the pool, even when that end fails.
    const giveBack = (): Promise<unknown> => transaction.rollback().catch((error: unknown) => error);
    // The transaction may still be waiting for the pool to give it a connection.
    transaction.once('begin', () => void giveBack());
    if (!transaction._acquiredConnection) return;
    destroyConnection(transaction._acquiredConnection);
    // mssql refuses a rollback while a request runs, and the request that was cut off takes a few ticks to fail.
    for (let tries = 0; transaction._acquiredConnection && tries < 100; tries++) await giveBack();
  },

  // A runner has no connection until its transaction begins, and a pooled one keeps the level of its last transaction.
  sessionDefaults: () => Promise.resolve({ isReadOnly: false, isReadCommitted: false }),

  monitor: (runner) => new MssqlTransactionMonitor(requireConnection(runner), () => connectionOf(runner)),
  autocommits: (runner) => connectionOf<Transaction>(runner)?._acquiredConnection?.inTransaction === false,

  // A commit is a request of SQL Server's protocol, and has no text.
  commitText: () => Promise.resolve(undefined),

  poolSize: mssqlPoolSize,
  isClosing: (dataSource) => !isMssqlConnected(dataSource),

  // Nothing needs setting up: an enqueue and a handler's transaction each evict the connection that refuses them.
  dropReadOnly: () => undefined,
};

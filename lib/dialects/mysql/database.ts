import { setTimeout as sleep } from 'node:timers/promises';
import type { DataSource } from 'typeorm';
import { MessagingError, NoTransactionError } from '../../contracts/errors';
import { DEADLOCK } from '../../drivers/mysql-errors';
import type { Connection } from '../../drivers/mysql2';
import type { OpenTransaction } from '../../storage/transaction';
import { failureBackoff, within } from '../../support/waiting';
import { abortMysql } from '../../typeorm/mysql-adapter';
import { hasSpareConnection, mysql2Of, mysqlPool, obtainMysql } from '../../typeorm/mysql-driver';
import { sendText, type Result } from '../../drivers/mysql-statement';
import { monitorOf } from '../../drivers/mysql-monitor';
import { hasErrno, isFromServer, isReadOnly } from './errors';
import { explain } from './explain';
import { OwnPool } from './own-pool';
import { sendWithoutSnapshotIsolation } from './snapshot-isolation';
import type { Source } from './source';
import { MysqlSql } from './sql';
import { StatementSender } from './statement-sender';
import { OwnTransaction, type MysqlTransaction } from './transaction';

const MAX_TRIES = 5;
/** The `wait_timeout` of the reserve connection. We end that connection ourselves after half as long without use. */
const RESERVE_HOLD_MS = 2000;
const RESERVE_DEADLINE_MS = 30_000;
/** The procedure does not exist, or this user may not call it. */
const NOT_CALLED = [1305, 1370];
const CHANGES = /^(INSERT|UPDATE|DELETE|REPLACE|CALL)/;

/** The application's connections. Statements go straight to `mysql2`, since TypeORM would log their values. */
export class Database {
  readonly sql: MysqlSql;
  readonly pool: Source;
  /** One connection beside the application's pool, for {@link readLatest}. */
  private reserve: OwnPool | undefined;

  constructor(
    readonly dataSource: DataSource,
    readonly schemaName: string,
  ) {
    this.sql = new MysqlSql(schemaName);
    this.pool = {
      isOwn: false,
      acquire: () => obtainMysql(dataSource),
      release: (connection) => connection.release(),
      size: () => mysqlPool(dataSource)?._allConnections.length ?? 0,
    };
  }

  /**
   * One operation in a caller's transaction. The server undoes only the statement that fails, and the transaction goes
   * on. So if the operation has written anything by then, the transaction is kept from committing.
   */
  inCaller(transaction: OpenTransaction): MysqlTransaction {
    let hasWritten = false;
    const sendOne = async (sql: string): Promise<Result[]> => {
      const results = await sendWithoutSnapshotIsolation(this.dataSource, sql, async (text) => {
        try {
          return (await transaction.send(text)) as Result[];
        } catch (error) {
          // The transaction has refused the statement, and nothing was sent.
          if (error instanceof MessagingError) throw error;
          // A procedure may have got half-way.
          hasWritten ||= sql.startsWith('CALL') && isFromServer(error) && !hasErrno(error, NOT_CALLED);
          throw explain(error, sql, this.schemaName);
        }
      });
      hasWritten ||= CHANGES.test(sql);
      return results;
    };
    const sender = new StatementSender(this.sql, sendOne, false);
    const send = (statements: readonly string[]): Promise<Result[]> =>
      sender.send(statements).catch((error: unknown) => {
        if (hasWritten && !(error instanceof NoTransactionError)) transaction.preventCommit?.();
        throw error;
      });
    return {
      isCallers: true,
      send,
      write: async (statements) => void (statements.length > 0 && (await send(statements))),
    };
  }

  /** Runs statements that only read, outside any transaction. */
  read(statements: readonly string[], source = this.pool): Promise<Result[]> {
    return this.lend(source, async (sender, connection) => {
      const monitor = source.isOwn ? undefined : monitorOf(mysql2Of(this.dataSource), connection);
      const results = await sender.send(statements);
      // With autocommit off, the read has begun a transaction, and the pool's next borrower would get this snapshot.
      if (monitor?.inTransaction) await sender.send(['COMMIT']);
      return results;
    });
  }

  /**
   * Reads what has been committed by now, for a caller that is in a transaction. Callers may hold the whole pool, and
   * would wait for each other for ever. So if the pool has no connection to spare, this uses one of its own.
   */
  readLatest(statements: readonly string[]): Promise<Result[]> {
    if (hasSpareConnection(this.dataSource)) return this.read(statements);
    this.reserve ??= new OwnPool(this.dataSource, 1, RESERVE_HOLD_MS, RESERVE_DEADLINE_MS);
    return this.read(statements, this.reserve);
  }

  /** A READ COMMITTED transaction of our own. `work` runs again if the server rolls it back or refuses it. */
  transaction<T>(work: (transaction: OwnTransaction) => Promise<T>, source = this.pool): Promise<T> {
    const begin = [...(source.isOwn ? [] : ['SET TRANSACTION ISOLATION LEVEL READ COMMITTED']), 'START TRANSACTION'];
    return this.lend(source, async (sender) => {
      const transaction = new OwnTransaction(sender, begin);
      const result = await work(transaction);
      await transaction.commit();
      return result;
    });
  }

  /**
   * Lends a connection to `work`, and repeats `work` after a failure that is known to have left nothing done. After a
   * failover every connection in the pool may be read-only, so `work` is tried on as many as the pool held at the first
   * refusal, and then on a new one.
   */
  async lend<T>(source: Source, work: (sender: StatementSender, connection: Connection) => Promise<T>): Promise<T> {
    let readOnlyTriesLeft: number | undefined;
    for (let tries = 1; ;) {
      try {
        return await this.lendOnce(source, work);
      } catch (error) {
        if (isReadOnly(error) && (readOnlyTriesLeft ??= source.size() + 1) > 0) readOnlyTriesLeft--;
        else if (hasErrno(error, [DEADLOCK]) && tries < MAX_TRIES) await sleep(failureBackoff(tries++));
        else throw error;
      }
    }
  }

  /** After any failure the connection is ended. That rolls back too, and unlike a ROLLBACK it cannot hang. */
  private async lendOnce<T>(
    source: Source,
    work: (sender: StatementSender, connection: Connection) => Promise<T>,
  ): Promise<T> {
    const connection = await source.acquire().catch((error: unknown) => {
      throw isFromServer(error) ? explain(error, '', this.schemaName) : error;
    });
    const mysql = mysql2Of(this.dataSource);
    const send = (text: string): Promise<Result[]> => sendText(mysql, connection, text);
    const sendOne = (sql: string): Promise<Result[]> => {
      const sent = source.isOwn ? send(sql) : sendWithoutSnapshotIsolation(this.dataSource, sql, send);
      const answer = sent.catch((error: unknown) => {
        throw explain(error, sql, this.schemaName);
      });
      return source.deadline === undefined ? answer : within(source.deadline, 'The database', answer);
    };
    try {
      const result = await work(new StatementSender(this.sql, sendOne, source.isOwn), connection);
      source.release(connection);
      return result;
    } catch (error) {
      abortMysql(this.dataSource, connection);
      if (isReadOnly(error)) source.onReadOnly?.();
      throw error;
    }
  }
}

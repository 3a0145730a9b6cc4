import type { DataSource } from 'typeorm';
import { LOCK_TIMEOUT } from '../../drivers/mysql-errors';
import { endIdle } from '../../drivers/mysql2';
import {
  renewalTimeout,
  WORK_CONNECTIONS,
  type Dialect,
  type WorkerDialect,
  type WorkerIdentity,
} from '../../storage/dialect';
import { mysqlPool } from '../../typeorm/mysql-driver';
import { ClaimTransaction } from './claim';
import { connectionsOf } from './connection';
import { Database } from './database';
import { hasErrno, isTransient } from './errors';
import { walkGroups } from './groups';
import { heartbeat } from './heartbeat';
import { Lanes } from './lanes';
import { OwnPool } from './own-pool';
import { MysqlSchema } from './schema';
import { checkName } from './scripts';

/** For MySQL and MariaDB. They have nothing like NOTIFY, so there is no `announce`. Workers in other processes poll. */
export function mysqlDialect(dataSource: DataSource, schemaName: string): Dialect {
  const db = new Database(dataSource, checkName(schemaName));
  return {
    ...connectionsOf(db, db.pool),
    schema: new MysqlSchema(db),
    openWorker: (identity) => mysqlWorker(db, identity),
  };
}

function mysqlWorker(db: Database, identity: WorkerIdentity): WorkerDialect {
  const { dataSource, sql } = db;
  const work = new OwnPool(dataSource, WORK_CONNECTIONS, identity.lease, identity.queryTimeout, reconnect);
  const renewals = new OwnPool(dataSource, 1, identity.lease, renewalTimeout(identity), reconnect);
  /**
   * Runs when a server refuses a write as read-only. After a switchover the old primary may stay up in that state. An
   * idle worker's claims only read, so they are never refused. The heartbeat does write, and its refusal must therefore
   * replace the connections of the other pools too.
   */
  function reconnect(): void {
    work.discardConnections();
    renewals.discardConnections();
    endIdle(mysqlPool(dataSource));
  }
  const lanes = new Map<string, Lanes>();
  return {
    ...connectionsOf(db, work),
    claim(request) {
      // Nothing is claimed before the COMMIT, and the claim reports its doubt itself just before it sends that.
      request.onDoubt?.(false);
      const { stream } = request;
      if (!lanes.has(stream)) lanes.set(stream, new Lanes(sql, stream));
      return db.transaction(
        (transaction) => new ClaimTransaction(transaction, sql, lanes.get(stream)!, identity, request).run(),
        work,
      );
    },
    walkGroups: (walk, beside) => db.lend(work, (sender) => walkGroups(sender, sql, walk, beside)),
    heartbeat: (claims, details) =>
      db.transaction((transaction) => heartbeat(transaction, sql, identity, claims, details), renewals),
    isTransient,
    isLockTimeout: (error) => hasErrno(error, [LOCK_TIMEOUT]),
    close() {
      work.close();
      renewals.close();
      return Promise.resolve();
    },
  };
}

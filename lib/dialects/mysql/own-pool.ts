import type { DataSource } from 'typeorm';
import { MessagingError } from '../../contracts/errors';
import { within } from '../../support/waiting';
import { mysql2Of, mysqlOptions } from '../../typeorm/mysql-driver';
import {
  endIdle,
  openConnections,
  destroyConnection,
  type Connection,
  type Mysql2,
  type Pool,
} from '../../drivers/mysql2';
import { sendText } from '../../drivers/mysql-statement';
import { LOCK_WAIT_SECONDS, SQL_MODE } from './session-settings';
import { FIND_SETTING, SETTING_OFF } from './snapshot-isolation';
import type { Source } from './source';

/** The largest `wait_timeout` that a server on Windows accepts. */
const MAX_SILENCE_SECONDS = 2_147_483;

/** A few connections that are kept apart from the application's, and so can have settings of their own. */
export class OwnPool implements Source {
  readonly isOwn = true;
  private readonly mysql: Mysql2;
  private readonly pool: Pool;
  private readonly settings: string;
  private readonly maxIdle: number;
  /** Has an entry for each connection that has been given our settings: the timer that ends it while it is idle. */
  private readonly idling = new WeakMap<Connection, NodeJS.Timeout | undefined>();
  private readonly discarded = new WeakSet<Connection>();

  /**
   * The server ends a connection after `hold` ms of silence, so that a process that freezes does not keep its locks.
   */
  constructor(
    dataSource: DataSource,
    size: number,
    hold: number,
    readonly deadline?: number,
    readonly onReadOnly?: () => void,
  ) {
    const seconds = Math.min(Math.max(Math.ceil(hold / 1000), 2), MAX_SILENCE_SECONDS);
    this.maxIdle = Math.min(seconds * 500, 30_000);
    this.settings = `SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
      SET autocommit = 1, completion_type = 'NO_CHAIN', sql_mode = ${SQL_MODE}, sql_safe_updates = 0,
        innodb_lock_wait_timeout = ${LOCK_WAIT_SECONDS}, wait_timeout = ${seconds};
      ${FIND_SETTING}`;
    this.mysql = mysql2Of(dataSource);
    const options = mysqlOptions(dataSource);
    this.pool = this.mysql.createPool({
      ...options,
      ...(options.flags && { flags: allowingMultipleStatements(options.flags) }),
      connectionLimit: size,
      maxIdle: size,
      waitForConnections: true,
      queueLimit: 0,
      multipleStatements: true,
      charset: 'UTF8MB4_GENERAL_CI',
      typeCast: true,
      debug: false,
      ...(deadline !== undefined && { connectTimeout: deadline }),
    });
    // A reset would undo the session's settings. Before 3.22, mysql2 warns if this is among the options,
    // so it is set afterwards.
    this.pool.config.resetOnRelease = false;
  }

  async acquire(): Promise<Connection> {
    const lent = new Promise<Connection>((resolve, reject) => {
      if (this.pool._closed) throw closed();
      this.pool.getConnection((error, connection) => {
        if (error) reject(this.pool._closed ? closed() : error);
        else resolve(connection);
      });
    });
    try {
      const prepared = lent.then((connection) => this.prepare(connection));
      return await (this.deadline === undefined ? prepared : within(this.deadline, 'The database', prepared));
    } catch (error) {
      lent.then(destroyConnection, () => undefined);
      throw error;
    }
  }

  /** An idle connection is ended well before the server would end it. */
  release(connection: Connection): void {
    if (this.discarded.has(connection)) return destroyConnection(connection);
    this.idling.set(connection, setTimeout(() => destroyConnection(connection), this.maxIdle).unref());
    connection.release();
  }

  size(): number {
    return this.pool._allConnections.length;
  }

  /** Ends every connection that is open now: at once if it is idle, and otherwise when it is given back. */
  discardConnections(): void {
    for (const connection of openConnections(this.pool)) this.discarded.add(connection);
    endIdle(this.pool);
  }

  close(): void {
    const connections = openConnections(this.pool);
    if (!this.pool._closed) this.pool.end(() => undefined);
    for (const connection of connections) {
      clearTimeout(this.idling.get(connection));
      destroyConnection(connection);
    }
  }

  private async prepare(connection: Connection): Promise<Connection> {
    if (this.idling.has(connection)) {
      clearTimeout(this.idling.get(connection));
    } else {
      // The pool replaces a connection that dies. If that fails too, the next statement reports it.
      connection.on('error', () => undefined);
      this.idling.set(connection, undefined);
      const hasSnapshotIsolation = (await sendText(this.mysql, connection, this.settings)).at(-1)!.rows.length > 0;
      if (hasSnapshotIsolation) await sendText(this.mysql, connection, `SET ${SETTING_OFF}`);
    }
    return connection;
  }
}

/** mysql2 marks the loss of a connection as `fatal`. This error has the same mark, so that it counts as transient. */
function closed(): MessagingError {
  return Object.assign(new MessagingError('The worker has closed its connections.'), { fatal: true });
}

/** In mysql2, the application's flag -MULTI_STATEMENTS would override our option multipleStatements. */
function allowingMultipleStatements(flags: string | readonly string[]): string[] {
  const all = typeof flags === 'string' ? flags.toUpperCase().split(/\s*,+\s*/) : flags;
  return all.filter((flag) => flag !== '-MULTI_STATEMENTS');
}

import { MessagingError } from '../../contracts/errors';
import { evictOnRelease, destroyConnection, type Connection, type Pool } from '../../drivers/mssql';
import type { Database, Parameters, Query, Source } from './database';

// In a deadlock with the application, the worker is the one to give way and try again.
const SETTINGS = 'SET DEADLOCK_PRIORITY LOW; SET LOCK_TIMEOUT 5000;';

/** A few connections that a worker keeps to itself. Every batch has a deadline and runs under READ COMMITTED. */
export class WorkerPool {
  private readonly source: Source;
  private readonly connections = new Set<Connection>();
  private isClosed = false;

  constructor(
    private readonly db: Database,
    size: number,
    timeout: number,
    idleTimeout: number,
    onReadOnly: () => void,
  ) {
    const { config } = db.pool;
    const pool = new db.mssql.ConnectionPool({
      ...config,
      // Our own deadline ends the connection. The driver's timeout would first wait for the server to confirm a cancel.
      options: {
        ...config.options,
        requestTimeout: 0,
        connectTimeout: timeout,
        connectionIsolationLevel: db.mssql.ISOLATION_LEVEL.READ_COMMITTED,
      },
      pool: { min: 0, max: size, idleTimeoutMillis: idleTimeout, acquireTimeoutMillis: timeout },
      // Otherwise each batch would be preceded by a query that has no deadline.
      validateConnection: false,
      beforeConnect: (connection) => {
        config.beforeConnect?.(connection);
        this.track(connection);
      },
    } as Pool['config']) as Pool;
    // The pool replaces a connection that dies. If that fails too, the next batch reports it.
    pool.on('error', () => undefined);
    this.source = { pool, deadline: timeout, settings: SETTINGS, onReadOnly };
  }

  readonly query: Query = (sql, parameters) => this.commitThenRead(sql, '', parameters);

  /** Runs `write` in a transaction, and `read` after its commit, in one round trip. */
  async commitThenRead<Row>(write: string, read: string, parameters?: Parameters, onSend?: () => void): Promise<Row[]> {
    return this.db.alone({ ...(await this.connect()), onSend }, `${write}\nCOMMIT;\n${read}`, parameters);
  }

  async transaction<T>(work: (query: Query) => Promise<T>): Promise<T> {
    return this.db.transaction(work, await this.connect());
  }

  /** Lets each connection finish what it is doing, and uses none of them again. */
  discardConnections(): void {
    for (const connection of this.connections) evictOnRelease(connection);
  }

  close(): void {
    this.isClosed = true;
    for (const connection of this.connections) destroyConnection(connection);
    this.source.pool.close().catch(() => undefined);
  }

  private async connect(): Promise<Source> {
    const { pool } = this.source;
    if (!this.isClosed && !pool.connected) await pool.connect();
    if (!this.isClosed) return this.source;
    // mssql cannot close a pool that is connecting, so a close() in the meantime has had no effect on the pool.
    this.close();
    // The driver's code for a closed pool, by which the error is known not to be the fault of a message.
    throw Object.assign(new MessagingError('The worker has closed its connections.'), { code: 'ECONNCLOSED' });
  }

  /** The pool tells of a connection only once it is up, and close() must also reach those still trying. */
  private track(connection: Connection): void {
    this.connections.add(connection);
    connection.once('end', () => this.connections.delete(connection));
  }
}

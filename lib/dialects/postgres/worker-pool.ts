import { openOwnPool, type OwnPool } from '../../typeorm/postgres-own-pool';
import type { Database, Query } from './database';

/** A few connections that a worker keeps to itself. Every statement has a deadline and runs under READ COMMITTED. */
export class WorkerPool {
  private readonly own: OwnPool;

  constructor(
    private readonly db: Database,
    size: number,
    private readonly timeout: number,
    idleTimeout: number,
  ) {
    this.own = openOwnPool(db.dataSource, {
      max: size,
      // This option only bounds the application's onConnect hook. Our statements each carry their own timeout, since
      // one in the connection's URL would override the option.
      query_timeout: timeout,
      connectionTimeoutMillis: timeout,
      idleTimeoutMillis: idleTimeout,
    });
  }

  readonly query: Query = (sql, parameters) => this.db.alone(this.own.pool, sql, parameters, this.timeout);

  transaction<T>(work: (query: Query) => Promise<T>, settings: string): Promise<T> {
    return this.db.transaction(work, this.own.pool, settings, this.timeout);
  }

  close(): Promise<void> {
    return this.own.close();
  }
}

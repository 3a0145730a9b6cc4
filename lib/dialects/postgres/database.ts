import type { ClientBase, Pool, PoolClient } from 'pg';
import type { DataSource } from 'typeorm';
import { MessagingError } from '../../contracts/errors';
import { requireClientInternals } from '../../drivers/postgres-client';
import type { SendOptions } from '../../drivers/postgres-statement';
import type { Session } from '../../storage/connection';
import { cancelPostgres, evictOnRelease, lastPostgresDriver, postgresDriver } from '../../typeorm/postgres-driver';
import { explain } from './explain';
import { isFromServer, isReadOnly } from './failures';

/** Runs one statement and resolves with its rows. */
export type Query = <Row>(sql: string, parameters?: unknown[]) => Promise<Row[]>;

/** The application's connections. Statements go straight to `pg`, since TypeORM would log their parameters. */
export class Database {
  /** The schema's name, ready to be written into SQL. */
  readonly schema: string;
  /** How often a server has answered "read-only". */
  private readOnlyAnswers = 0;
  /** For each connection, what that count was when we first used it. */
  private readonly firstUses = new WeakMap<PoolClient, number>();

  constructor(
    readonly dataSource: DataSource,
    readonly schemaName: string,
  ) {
    this.schema = `"${schemaName}"`;
  }

  get pool(): Pool {
    return postgresDriver(this.dataSource).pool;
  }

  /** Text as SQL, for the few statements that cannot have parameters. */
  literal(text: string): string {
    return lastPostgresDriver(this.dataSource).pg.escapeLiteral(text);
  }

  /** Statements in a caller's transaction, or each by itself. */
  in(session: Session): Query {
    return async <Row>(sql: string, parameters?: unknown[]) => {
      if (session === 'autocommit') return this.alone<Row>(this.pool, sql, parameters);
      try {
        return (await session.send(sql, parameters)).at(-1)!.rows as Row[];
      } catch (error) {
        // An error of ours means that the transaction has refused the statement, and nothing was sent.
        throw error instanceof MessagingError ? error : this.failure(error, sql);
      }
    };
  }

  /** Statements on a connection that the caller holds. */
  on(client: ClientBase, timeout?: number): Query {
    return (sql, parameters) => this.send(client, sql, parameters, { timeout });
  }

  /** One statement that commits by itself, under READ COMMITTED whatever the database's default, in one round trip. */
  alone<Row>(pool: Pool, sql: string, parameters?: unknown[], timeout?: number): Promise<Row[]> {
    return this.borrow(pool, (client) => this.send<Row>(client, sql, parameters, { readCommitted: true, timeout }));
  }

  /** Statements that read and write no table, and so need no isolation level. They commit together. */
  async command(sql: string, timeout: number): Promise<void> {
    await this.borrow(this.pool, (client) => this.send(client, sql, undefined, { timeout }));
  }

  /**
   * A READ COMMITTED transaction of our own, whatever the database's default, which begins with the given SET LOCAL
   * statements. `work` runs again if its connection turns out to be read-only.
   */
  async transaction<T>(
    work: (query: Query) => Promise<T>,
    pool = this.pool,
    settings = '',
    timeout?: number,
  ): Promise<T> {
    return this.borrow(pool, async (client) => {
      const query = this.on(client, timeout);
      await query(`BEGIN ISOLATION LEVEL READ COMMITTED; ${settings}`);
      const result = await work(query);
      await query('COMMIT');
      return result;
    });
  }

  /**
   * Lends a connection to `work`. After a failover every connection in the pool may be read-only, so `work` is tried on
   * as many as the pool held at the first refusal, and then on a new one.
   */
  private async borrow<T>(pool: Pool, work: (client: PoolClient) => Promise<T>): Promise<T> {
    let triesLeft: number | undefined;
    for (;;) {
      const client = await this.connect(pool);
      try {
        requireClientInternals(client);
        const result = await work(client);
        client.release();
        return result;
      } catch (error) {
        // Unless the server has answered with the error, it may still be running the statement.
        if (!isFromServer((error as Error | undefined)?.cause ?? error)) cancelPostgres(this.dataSource, client);
        // Ending the connection rolls back, and unlike ROLLBACK it cannot hang or hide the first error.
        client.release(true);
        triesLeft ??= pool.totalCount + 1;
        if (!isReadOnly(error) || triesLeft-- === 0) throw error;
      }
    }
  }

  /**
   * After a switchover the old primary may stay up and answer reads, which are all that an idle worker's claims are. So
   * a single read-only answer, such as to a renewal, makes this end every connection that was in use before it.
   */
  private async connect(pool: Pool): Promise<PoolClient> {
    for (;;) {
      const client = await pool.connect().catch((error: unknown) => {
        throw isFromServer(error) ? explain(error, '', this.schemaName) : error;
      });
      const firstUse = this.firstUses.get(client);
      if (firstUse === undefined) this.firstUses.set(client, this.readOnlyAnswers);
      if (firstUse === undefined || firstUse === this.readOnlyAnswers) return client;
      client.release(true);
    }
  }

  private async send<Row>(client: ClientBase, sql: string, values?: unknown[], options?: SendOptions): Promise<Row[]> {
    const { send } = lastPostgresDriver(this.dataSource);
    try {
      return (await send(client, sql, values, options)) as Row[];
    } catch (error) {
      if (isReadOnly(error)) evictOnRelease(client);
      throw this.failure(error, sql);
    }
  }

  /** Takes note of a statement's failure, and gives the error that the caller is to get. */
  private failure(error: unknown, sql: string): Error {
    if (isReadOnly(error)) this.readOnlyAnswers++;
    return explain(error, sql, this.schemaName);
  }
}

import type { ClientBase, Pool, PoolClient, PoolConfig } from 'pg';
import type { DataSource } from 'typeorm';
import { ConfigurationError } from '../../core/errors';
import { missingSchema, type Session } from '../../storage/store';

/** Runs one statement and resolves with its rows. */
export type Query = <Row>(sql: string, parameters?: unknown[]) => Promise<Row[]>;

/** The parts of TypeORM's PostgresDriver that are used. Taking `pg` from it means that we never load it ourselves. */
interface Driver {
  readonly master?: Pool & { options: PoolConfig };
  readonly postgres: typeof import('pg');
}

const SERIALIZATION_FAILURE = '40001';
const UNDEFINED_OBJECT = new Set(['3F000', '42P01', '42883']);

const ignore = (): void => undefined;

/**
 * A client's 'error' ends the process if nobody listens. The pool stops listening as it hands a client out, and whoever
 * awaits it starts a moment later, too late for a server's goodbye in the same packet. The next statement reports it.
 */
export function outliveErrors(client: ClientBase): void {
  if (!client.listeners('error').includes(ignore)) client.on('error', ignore);
}

/** The application's connections. Statements go straight to `pg`, since TypeORM would log their parameters. */
export class Database {
  /** The schema's name, ready to be written into SQL. */
  readonly schema: string;

  constructor(
    readonly dataSource: DataSource,
    readonly schemaName: string,
  ) {
    this.schema = `"${schemaName}"`;
  }

  get pg(): Driver['postgres'] {
    return (this.dataSource.driver as unknown as Driver).postgres;
  }

  get pool(): NonNullable<Driver['master']> {
    const pool = (this.dataSource.driver as unknown as Driver).master;
    if (!pool) throw new ConfigurationError('The DataSource is not connected. Await dataSource.initialize() first.');
    if (!pool.listeners('acquire').includes(outliveErrors)) pool.on('acquire', outliveErrors);
    return pool;
  }

  /** Text as SQL, for the few statements that cannot have parameters. */
  literal(text: string): string {
    return this.pg.Client.prototype.escapeLiteral(text);
  }

  /** Statements in a caller's transaction, or each by itself. */
  in(session: Session): Query {
    return async <Row>(sql: string, parameters?: unknown[]) => {
      if (session === 'autocommit') return this.alone<Row>(sql, parameters);
      const client = (await session.runner.connect()) as PoolClient;
      session.assertLive();
      return this.on(client)<Row>(sql, parameters);
    };
  }

  on(connection: Pool | PoolClient): Query {
    return async <Row>(sql: string, parameters?: unknown[]) => {
      try {
        return (await connection.query(sql, parameters)).rows as Row[];
      } catch (error) {
        throw this.explain(error);
      }
    };
  }

  /**
   * A READ COMMITTED transaction of our own, whatever the database's default. With `hold`, the server ends it after
   * that many milliseconds of silence, so that a process that freezes or is cut off does not keep its locks.
   */
  async transaction<T>(work: (query: Query) => Promise<T>, pool: Pool = this.pool, hold?: number): Promise<T> {
    const client = await pool.connect();
    try {
      const query = this.on(client);
      const limit = hold === undefined ? '' : `; SET LOCAL idle_in_transaction_session_timeout = ${Math.ceil(hold)}`;
      await query(`BEGIN ISOLATION LEVEL READ COMMITTED${limit}`);
      const result = await work(query);
      await query('COMMIT');
      client.release();
      return result;
    } catch (error) {
      // Ending the connection rolls back, and unlike ROLLBACK it cannot hang or hide the first error.
      client.release((error as Error | undefined) ?? true);
      throw error;
    }
  }

  /** The options of the application's pool, for connections of our own. */
  connectionOptions(overrides: PoolConfig): PoolConfig {
    const { options } = this.pool;
    // The password is not enumerable, so a spread alone would drop it.
    return { ...options, password: options.password, keepAlive: true, ...overrides };
  }

  /** Under a stricter default level, a statement can lose a race for a key. Its caller has no transaction to repeat. */
  private async alone<Row>(sql: string, parameters?: unknown[]): Promise<Row[]> {
    try {
      return await this.on(this.pool)<Row>(sql, parameters);
    } catch (error) {
      if ((error as { code?: string }).code !== SERIALIZATION_FAILURE) throw error;
      return this.transaction((query) => query<Row>(sql, parameters));
    }
  }

  private explain(error: unknown): unknown {
    const failure = error as { code?: string; detail?: string; where?: string };
    // These two can quote the row, payload and all.
    delete failure.detail;
    delete failure.where;
    return UNDEFINED_OBJECT.has(failure.code ?? '') ? missingSchema(this.schemaName, error) : error;
  }
}

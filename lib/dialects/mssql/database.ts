import { setTimeout as sleep } from 'node:timers/promises';
import type { Request } from 'mssql';
import type { DataSource } from 'typeorm';
import { ConfigurationError } from '../../core/errors';
import { troubleDelay, within } from '../../core/waiting';
import type { CallerTransaction, Session } from '../../storage/store';
import { pinned, sever, type Driver, type Pool, type Runner } from './driver';
import { canRepeat, explain, NO_SCHEMA } from './errors';

export type Parameters = Record<string, string | number | boolean | null | undefined>;

/** Runs one batch, all or nothing, and resolves with its last result set. `{ id }` is `@id` in the text. */
export type Query = <Row>(sql: string, parameters?: Parameters) => Promise<Row[]>;

/** Sends one request on a borrowed connection. */
export type Run = <T>(use: (request: Request) => Promise<T>) => Promise<T>;

/** Where connections come from, and how long a batch may go unanswered. */
export interface Source {
  readonly pool: Pool;
  readonly deadline?: number;
  /** SET statements to run before each batch. */
  readonly settings?: string;
}

/** The longest text that is not a large object to the server. */
const SHORT_TEXT = 4000;
const MAX_TRIES = 5;

// Batches run through sp_executesql, so their SET options end with them. Without XACT_ABORT, a batch would carry on
// past a failed statement, and half a message could be committed.
const STRICT = 'SET XACT_ABORT ON;';
// A pooled connection keeps the level of its last transaction, and READPAST refuses the stricter ones.
export const BEGIN = 'SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN TRANSACTION;';

/** The application's connections. Batches go straight to `mssql`, since TypeORM would log their parameters. */
export class Database {
  /** The schema's name, ready to be written into SQL. */
  readonly schema: string;
  private readonly prologue: string;

  constructor(
    readonly dataSource: DataSource,
    readonly schemaName: string,
  ) {
    this.schema = `[${schemaName}]`;
    this.prologue = `IF OBJECT_ID(N'${this.schema}.[pending]') IS NULL THROW ${NO_SCHEMA}, N'No tables.', 1; ${STRICT}`;
  }

  get mssql(): Driver['mssql'] {
    return (this.dataSource.driver as unknown as Driver).mssql;
  }

  get pool(): Pool {
    const pool = (this.dataSource.driver as unknown as Driver).master;
    if (!pool) throw new ConfigurationError('The DataSource is not connected. Await dataSource.initialize() first.');
    return pool;
  }

  /** Batches in a caller's transaction, or each in a READ COMMITTED transaction of its own. A batch must not RETURN. */
  in(session: Session): Query {
    return (sql, parameters) =>
      session === 'autocommit'
        ? this.alone({ pool: this.pool }, `${sql};\nCOMMIT;`, parameters)
        : this.inCaller(session, (request) => this.send(request, `${this.prologue}\n${sql}`, parameters));
  }

  /** Begins a transaction and runs a batch that commits it, in one round trip. */
  alone<Row>(source: Source, sql: string, parameters?: Parameters): Promise<Row[]> {
    return this.borrow(source, (run) =>
      run((request) => this.send(request, `${this.prologue} ${source.settings ?? ''} ${BEGIN}\n${sql}`, parameters)),
    );
  }

  /** A READ COMMITTED transaction of our own. `work` runs again if the server picks it as a deadlock victim. */
  transaction<T>(work: (query: Query) => Promise<T>, source: Source = { pool: this.pool }): Promise<T> {
    return this.borrow(source, async (run) => {
      await run((request) => request.batch(BEGIN));
      const result = await work((sql, values) =>
        run((request) => this.send(request, `${this.prologue} ${source.settings ?? ''}\n${sql}`, values)),
      );
      await run((request) => request.batch('COMMIT'));
      return result;
    });
  }

  /** Takes a turn among the runner's own queries. */
  async inCaller<T>(session: CallerTransaction, use: (request: Request) => Promise<T>): Promise<T> {
    const runner = session.runner as Runner;
    const release = await runner.lock.acquire();
    try {
      session.assertLive();
      return await use(plain(runner.databaseConnection!.request()));
    } catch (error) {
      throw explain(error, this.schemaName);
    } finally {
      release();
    }
  }

  /** Lends one connection to `work`. After any failure it is ended, which rolls back and cannot hang. */
  async borrow<T>({ pool, deadline }: Source, work: (run: Run) => Promise<T>): Promise<T> {
    for (let tries = 1; ; tries++) {
      const connection = await pool.acquire(this);
      try {
        return await work((use) => {
          const answer = use(plain(new this.mssql.Request(pinned(pool, connection))));
          return deadline === undefined ? answer : within(deadline, 'SQL Server', answer);
        });
      } catch (error) {
        sever(connection);
        if (tries === MAX_TRIES || !canRepeat(error)) throw explain(error, this.schemaName);
      } finally {
        pool.release(connection);
      }
      await sleep(troubleDelay(tries));
    }
  }

  private async send<Row>(request: Request, sql: string, parameters: Parameters = {}): Promise<Row[]> {
    const { Bit, Float, Int, MAX, NVarChar } = this.mssql;
    for (const [name, value = null] of Object.entries(parameters)) {
      // Lengths are fixed, or the server would keep a plan for each.
      if (typeof value === 'boolean') request.input(name, Bit, value);
      else if (typeof value === 'number') request.input(name, value === (value | 0) ? Int : Float, value);
      else request.input(name, NVarChar((value?.length ?? 0) > SHORT_TEXT ? MAX : SHORT_TEXT), value);
    }
    const { recordsets } = await request.query<Row[]>(sql);
    return [...((recordsets as Row[][]).at(-1) ?? [])];
  }
}

/** Turns off what the application's configuration may have turned on for every request. */
function plain(request: Request): Request {
  return Object.assign(request, { stream: false, arrayRowMode: false });
}

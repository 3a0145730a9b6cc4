import { setTimeout as sleep } from 'node:timers/promises';
import type { Request } from 'mssql';
import type { DataSource } from 'typeorm';
import { configuredIsolation, destroyConnection, runOn, sendBatch } from '../../drivers/mssql';
import type { Mssql, Parameters, Pool, Run } from '../../drivers/mssql';
import type { Session } from '../../storage/connection';
import type { OpenTransaction } from '../../storage/transaction';
import { failureBackoff, within } from '../../support/waiting';
import { mssqlOf, mssqlPool } from '../../typeorm/mssql-driver';
import { canRepeat, isLoginRefused, isReadOnly, NO_SCHEMA } from './errors';
import { explain, withoutValues } from './explain';

export type { Parameters, Run };

/** Runs one batch, all or nothing, and resolves with its last result set. `{ id }` is `@id` in the text. */
export type Query = <Row>(sql: string, parameters?: Parameters) => Promise<Row[]>;

/** Where connections come from, and how long a batch may go unanswered. */
export interface Source {
  readonly pool: Pool;
  readonly deadline?: number;
  /** SET statements to run before each batch. */
  readonly settings?: string;
  /** Called when one of its connections is refused as read-only, before the batch is tried again. */
  readonly onReadOnly?: () => void;
  /** Called when a batch that commits by itself has its connection, and is about to be sent. */
  readonly onSend?: () => void;
}

const MAX_TRIES = 5;

// Batches run through sp_executesql, so their SET options end with them. Without XACT_ABORT, a batch would carry on
// past a failed statement, and half a message could be committed.
const STRICT = 'SET XACT_ABORT ON;';
// The application's `textsize` would cut a payload short.
const WHOLE_TEXT = 'SET TEXTSIZE 2147483647;';
// A pooled connection keeps the isolation level of its last transaction, and READPAST refuses the stricter levels.
export const BEGIN = 'SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN TRANSACTION;';

/** The application's connections. Batches go straight to `mssql`, since TypeORM would log their parameters. */
export class Database {
  /** The schema's name, ready to be written into SQL. */
  readonly schema: string;
  /** What stands before each batch: a check that the tables exist, and our SET options. */
  private readonly prologue: string;

  constructor(
    readonly dataSource: DataSource,
    readonly schemaName: string,
  ) {
    this.schema = `[${schemaName}]`;
    const { options } = dataSource.options as { options?: { textsize?: unknown } };
    const settings = options?.textsize === undefined ? STRICT : `${STRICT} ${WHOLE_TEXT}`;
    this.prologue = `IF OBJECT_ID(N'${this.schema}.[pending]') IS NULL THROW ${NO_SCHEMA}, N'No tables.', 1; ${settings}`;
  }

  get mssql(): Mssql {
    return mssqlOf(this.dataSource);
  }

  get pool(): Pool {
    return mssqlPool(this.dataSource);
  }

  /** Batches in a caller's transaction, or each in a READ COMMITTED transaction of its own. A batch must not RETURN. */
  in(session: Session): Query {
    return (sql, parameters) =>
      session === 'autocommit'
        ? this.alone({ pool: this.pool }, `${sql};\nCOMMIT;`, parameters)
        : this.inCaller(session, `${this.prologue}\n${sql}`, parameters);
  }

  /** Begins a transaction and runs a batch that commits it, in one round trip. */
  alone<Row>(source: Source, sql: string, parameters?: Parameters): Promise<Row[]> {
    return this.lend(source, (run) => {
      source.onSend?.();
      return run((request) =>
        this.send(request, `${this.prologue} ${source.settings ?? ''} ${BEGIN}\n${sql}`, parameters),
      );
    });
  }

  /** A READ COMMITTED transaction of our own. `work` runs again if the server rolls it back or refuses it. */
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

  /**
   * Lends one connection to `work`, which may send {@link BEGIN} by itself. The pool's isolation level is then
   * restored.
   */
  borrow<T>(source: Source, work: (run: Run) => Promise<T>): Promise<T> {
    const level = configuredIsolation(source.pool);
    return this.lend(source, work, level === 'READ COMMITTED' ? undefined : `SET TRANSACTION ISOLATION LEVEL ${level}`);
  }

  /**
   * Lends a connection to `work`, and repeats `work` after a failure that is known to have left nothing done. After a
   * failover every connection in the pool may be read-only, so `work` is tried on as many as the pool held at the first
   * refusal, and then on a new one.
   */
  private async lend<T>(source: Source, work: (run: Run) => Promise<T>, restore?: string): Promise<T> {
    let tries = 1;
    let readOnlyTriesLeft: number | undefined;
    for (;;) {
      try {
        return await this.lendOnce(source, work, restore);
      } catch (error) {
        if (isReadOnly(error)) {
          source.onReadOnly?.();
          // The pool still counts the connection that was just ended.
          readOnlyTriesLeft ??= Math.max(source.pool.size, 1);
          if (readOnlyTriesLeft-- > 0) continue;
        }
        if (tries === MAX_TRIES || !(canRepeat(error) || isLoginRefused(error))) throw explain(error, this.schemaName);
      }
      await sleep(failureBackoff(tries++));
    }
  }

  /** After any failure the connection is ended. That rolls back too, and unlike a ROLLBACK it cannot hang. */
  private async lendOnce<T>({ pool, deadline }: Source, work: (run: Run) => Promise<T>, restore?: string): Promise<T> {
    const connection = await pool.acquire(this);
    const unbounded = runOn(this.mssql, pool, connection);
    const run: Run = (use) =>
      deadline === undefined ? unbounded(use) : within(deadline, 'SQL Server', unbounded(use));
    try {
      const result = await work(run);
      // The work has committed, so a failure here costs only the connection.
      if (restore) await run((request) => request.batch(restore)).catch(() => destroyConnection(connection));
      return result;
    } catch (error) {
      destroyConnection(connection);
      throw error;
    } finally {
      pool.release(connection);
    }
  }

  private async inCaller<Row>(transaction: OpenTransaction, sql: string, parameters?: Parameters): Promise<Row[]> {
    try {
      return (await transaction.send(sql, parameters)).at(-1)!.rows as Row[];
    } catch (error) {
      throw explain(withoutValues(error, sql), this.schemaName);
    }
  }

  private send<Row>(request: Request, sql: string, parameters?: Parameters): Promise<Row[]> {
    return sendBatch<Row>(this.mssql, request, sql, parameters).catch((error: unknown) => {
      throw withoutValues(error, sql);
    });
  }
}

import type { DataSource } from 'typeorm';
import type { Dialect } from '../../storage/dialect';
import { MssqlConnection, type Context } from './connection';
import { Database } from './database';
import { transact, type Batches } from './optimistic-transaction';
import { MssqlSchema } from './schema';
import { WAIT_IN_CALLER } from './sql';
import { mssqlWorker } from './worker';

/** SQL Server has nothing like NOTIFY, so there is no `announce`. Workers in other processes poll. */
export function mssqlDialect(dataSource: DataSource, schemaName: string): Dialect {
  const db = new Database(dataSource, schemaName);
  const context: Context = { db };
  const batches: Batches = { query: db.in('autocommit'), transaction: (work) => db.transaction(work) };
  return {
    schema: new MssqlSchema(db),
    in: (session) =>
      new MssqlConnection(context, db.in(session), session === 'autocommit' ? undefined : WAIT_IN_CALLER),
    transaction: (work) => transact(context, batches, work),
    openWorker: (identity) => mssqlWorker(db, identity),
  };
}

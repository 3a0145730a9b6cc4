import type { DataSource } from 'typeorm';
import type { Dialect } from '../../storage/dialect';
import { localSettings, PostgresConnection } from './connection';
import { Database } from './database';
import { channelOf } from './listener';
import { PostgresSchema } from './schema';
import { postgresWorker } from './worker';

const ANNOUNCE_TIMEOUT_MS = 5000;
/** How long a process that has frozen in a transaction of ours keeps its locks. */
const HOLD_MS = 60_000;

export function postgresDialect(dataSource: DataSource, schemaName: string): Dialect {
  const db = new Database(dataSource, schemaName);
  return {
    schema: new PostgresSchema(db),
    in: (session) => new PostgresConnection(db, db.in(session)),
    transaction: (work) =>
      db.transaction((query) => work(new PostgresConnection(db, query)), db.pool, localSettings(HOLD_MS)),
    async announce(notifications) {
      // NOTIFY takes no parameters, but unlike pg_notify it needs no plan. That matters, since this statement's time
      // adds to the latency of every message that an idle worker waits for.
      const text = notifications
        .map((notification) => `NOTIFY "${channelOf(db)}", ${db.literal(notification)}`)
        .join(';');
      // Nobody awaits an announcement, so without a deadline a hung one would keep an application's connection for
      // good.
      await db.command(text, ANNOUNCE_TIMEOUT_MS);
    },
    openWorker: (identity) => postgresWorker(db, identity),
  };
}

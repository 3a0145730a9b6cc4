import { SchemaError } from '../../contracts/errors';
import { allTables, definitionOf, keyOf, kindOf, type Table } from '../../storage/tables';
import { retryWhileLocked } from '../migration-target';
import type { Database } from './database';
import { MssqlMigration } from './migration';

// Identity columns keep rows in the order in which they were written. A reseed, or replication that copies rows and no
// counters, leaves a counter behind its rows. A new message would then run before those that wait on its ordering key.

/** An identity column, and the clauses that give the newest rows of its table, which are enough to show that it is behind. */
interface Counter {
  readonly table: Table;
  readonly column: string;
  readonly sample: string;
}

/** Only the messages that have an ordering key are indexed by their position. */
const PENDING: Counter = {
  table: 'pending',
  column: 'position',
  sample: 'WHERE ordering_key IS NOT NULL ORDER BY position DESC',
};

const SAMPLE_SIZE = 100;

function allCounters(): Counter[] {
  const others = allTables().flatMap((table) => {
    const column = definitionOf(table).counter;
    if (!column) return [];
    // Ids rise with time, and rows are stored in their order. A table with no id is stored in the order of its counter.
    const order = kindOf(table, keyOf(table)) === 'id' ? keyOf(table) : column;
    return { table, column, sample: `ORDER BY ${order} DESC` };
  });
  return [PENDING, ...others];
}

/** Raises each counter that is behind to the highest value in its table. Otherwise it needs no more than SELECT. */
export async function raiseCounters(db: Database): Promise<void> {
  for (const table of await tablesBehind(db)) await reseed(db, table);
}

/** The rows are read before the counter, so a row that is written meanwhile cannot seem to be ahead of it. */
async function tablesBehind(db: Database): Promise<string[]> {
  const checks = allCounters().map(
    ({ table, column, sample }) => `SET @highest = (SELECT MAX(s.${column}) FROM (
        SELECT TOP (${SAMPLE_SIZE}) ${column} FROM ${db.schema}.[${table}] WITH (READUNCOMMITTED) ${sample}) s);
      IF @highest > IDENT_CURRENT(N'${db.schema}.[${table}]') INSERT INTO @behind (name) VALUES (N'${table}');`,
  );
  const rows = await db.transaction((query) =>
    query<{ name: string }>(
      `DECLARE @highest bigint; DECLARE @behind TABLE (name nvarchar(128));
     ${checks.join('\n')}
     SELECT name FROM @behind`,
    ),
  );
  return rows.map(({ name }) => name);
}

/** With no value given, the server never lowers a counter. It locks the table, so it waits only briefly, as an upgrade does. */
async function reseed(db: Database, table: string): Promise<void> {
  const target = new MssqlMigration(db);
  const statement = `DBCC CHECKIDENT ('${db.schema}.[${table}]', RESEED)`;
  let cause: unknown;
  const notRaised = (): SchemaError =>
    new SchemaError(
      `The identity of ${db.schemaName}.${table} is behind its rows, which would put new rows out of order, and it ` +
        `could not be raised (${(cause as Error).message}). Have the schema's owner run migrate(), or ${statement}.`,
      { cause },
    );
  const isRaised = await retryWhileLocked(async () => {
    try {
      await target.transaction(undefined, (steps) => steps.withShortLockWaits(() => steps.run(`${statement};`)));
      return true;
    } catch (error) {
      cause = error;
      if (target.isRefusal(error)) throw notRaised();
      if (target.isBusy(error)) return false;
      throw error;
    }
  });
  if (!isRaised) throw notRaised();
}

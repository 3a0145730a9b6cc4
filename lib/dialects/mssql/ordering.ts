import { ConfigurationError } from '../../contracts/errors';
import type { Query } from './database';
import { LABEL, same, STREAM, LOCK_OR_SKIP } from './sql';

// An ordering key has at most one row that is not parked: its head. Only workers make a head, through `advanceKeys`.
// Other writers leave a nudge, which is a row that asks workers to look at the key.

/** How many keys one batch tries, and how many nudges one claim takes. */
export const KEYS_PER_BATCH = 200;

/** Declares the table of keys that {@link advanceKeys} works through, and its counter. */
export const DECLARE_KEYS = `DECLARE @keys TABLE (n int PRIMARY KEY, stream ${STREAM}, ordering_key ${LABEL});
  DECLARE @advanced int = 0;`;

/** Nudges the keys that the query `keys` gives as `stream`, `ordering_key` and `priority`. Null keys are left out. */
export function nudge(schema: string, keys: string): string {
  return `INSERT INTO ${schema}.nudge (stream, ordering_key, priority)
    SELECT k.stream, k.ordering_key, MAX(k.priority) ${byKey(keys)};`;
}

/**
 * Nudges the keys of a query that gives no priority. Each nudge takes the priority of its key's next message, or else
 * 0.
 */
export function nudgeForNext(schema: string, keys: string): string {
  return `INSERT INTO ${schema}.[nudge] (stream, ordering_key, priority)
    SELECT k.stream, k.ordering_key, COALESCE((${firstInLine(schema, 'p.priority', 'k.stream', 'k.ordering_key')}), 0)
    FROM (${keys}) k;`;
}

/** Fills `@keys` from a query that gives `stream` and `ordering_key`. Null keys are left out. */
export function addKeys(keys: string): string {
  return `INSERT INTO @keys SELECT ROW_NUMBER() OVER (ORDER BY k.stream), k.stream, k.ordering_key ${byKey(keys)};`;
}

function byKey(keys: string): string {
  return `FROM (${keys}) k WHERE k.ordering_key IS NOT NULL GROUP BY k.stream, k.ordering_key, DATALENGTH(k.ordering_key)`;
}

/** A query for the head of a key, or else for the message that is to become its head. */
function firstInLine(schema: string, columns: string, stream: string, key: string): string {
  return `SELECT TOP (1) ${columns} FROM ${schema}.pending p WITH (READCOMMITTED)
    WHERE p.stream = ${stream} AND ${same('p.ordering_key', key)} AND p.ordering_key IS NOT NULL
    ORDER BY p.parked, p.position`;
}

/**
 * Gives each key in `@keys` a head if it needs one, and counts in `@advanced` the keys that it has dealt with. This
 * never waits: a key that is locked gets a nudge instead.
 */
export function advanceKeys(schema: string): string {
  return `
    DECLARE @k int = 1, @k_count int, @k_stream nvarchar(100), @k_key nvarchar(255), @k_lock nvarchar(255), @k_status int,
      @k_first char(36), @k_needed bit;
    SELECT @k_count = COUNT(*) FROM @keys;
    WHILE @k <= @k_count AND @k <= ${KEYS_PER_BATCH}
    BEGIN
      SELECT @k_stream = stream, @k_key = ordering_key, @k_needed = 0 FROM @keys WHERE n = @k;
      -- Long keys may share a name, which costs no more than a nudge.
      SET @k_lock = LEFT(N'${schema}' + @k_stream + N'/' + @k_key, 255);
      EXEC @k_status = sp_getapplock @Resource = @k_lock, @LockMode = 'Exclusive', @LockOwner = 'Transaction', @LockTimeout = 0;
      IF @k_status >= 0
      BEGIN
        -- One snapshot for both tables, since an operator's retry turns a blocking outcome into a head.
        SELECT @k_first = f.id, @k_needed = 1 FROM (${firstInLine(schema, 'p.id, p.parked', '@k_stream', '@k_key')}) f
        WHERE f.parked = 1 AND NOT EXISTS (
          SELECT 1 FROM ${schema}.outcome o WITH (READCOMMITTED)
          WHERE o.stream = @k_stream AND ${same('o.blocks_key', '@k_key')} AND o.blocks_key IS NOT NULL);
        IF @k_needed = 1
        BEGIN
          UPDATE p SET parked = 0 FROM ${schema}.pending p WITH (${LOCK_OR_SKIP}, FORCESEEK) WHERE p.id = @k_first;
          IF @@ROWCOUNT = 0 SET @k_status = -1;
        END;
      END;
      IF @k_status >= 0
      BEGIN
        DELETE FROM @keys WHERE n = @k;
        SET @advanced = @advanced + 1;
      END;
      SET @k = @k + 1;
    END;
    IF @advanced < @k_count ${nudgeForNext(schema, 'SELECT stream, ordering_key FROM @keys')}`;
}

export async function readsSnapshots(query: Query): Promise<boolean> {
  // The database is found by its name, since on Azure SQL Database DB_ID() need not match the ids in this view.
  const sql = 'SELECT is_read_committed_snapshot_on AS isOn FROM sys.databases WHERE name = DB_NAME();';
  return Boolean((await query<{ isOn: boolean }>(sql))[0]?.isOn);
}

/**
 * The error for an ordering key in a database without snapshots. There, the search for a key's head would either wait
 * for callers or miss a head that is locked.
 */
export function snapshotsNeeded(): ConfigurationError {
  return new ConfigurationError(
    'On SQL Server, orderingKey needs read-committed snapshot, which is off in this database. ' +
      'Run ALTER DATABASE CURRENT SET READ_COMMITTED_SNAPSHOT ON WITH ROLLBACK IMMEDIATE.',
  );
}

import { selectList, type Columns } from '../../storage/sql';
import type { Database } from './database';

/** PostgreSQL keeps 64 subtransactions of a transaction in shared memory. One more slows every snapshot on the server. */
const SUBTRANSACTIONS = 8;

/**
 * Locks and reads a pending row if it has no token. A statement that loses the row to a claim matches nothing but keeps the lock,
 * and only the rollback of a subtransaction gives that up.
 *
 * A transaction that cancels many messages cannot have a subtransaction for each. After the first few, it locks a row
 * directly if nobody else has touched this version of it, which `xmax` shows without a snapshot. To get in between that
 * test and the lock, a claim would have to begin and commit within one step of the scan.
 *
 * It is one round trip, so that no query of the application's can slip into the subtransaction and be undone with it.
 */
export function lockUnclaimedSql(db: Database, id: string, columns: Columns): string {
  const row = `FROM ${db.schema}.pending t WHERE t.id = ${db.literal(id)} AND t.token IS NULL`;
  const block = `
    DECLARE
      v_used integer := coalesce(nullif(current_setting('typeorm_outbox.subtransactions', true), ''), '0');
      v_id uuid;
    BEGIN
      IF v_used >= ${SUBTRANSACTIONS} THEN
        SELECT t.id INTO v_id ${row} AND (t.xmax = 0 OR t.xmax = t.xmin) FOR UPDATE SKIP LOCKED;
      END IF;
      IF v_id IS NULL THEN
        BEGIN
          SELECT t.id INTO STRICT v_id ${row} FOR UPDATE;
          PERFORM set_config('typeorm_outbox.subtransactions', (v_used + 1)::text, true);
        EXCEPTION WHEN no_data_found THEN
          NULL;
        END;
      END IF;
      PERFORM set_config('typeorm_outbox.has_lock', (v_id IS NOT NULL)::text, true);
    END`;
  return `DO ${db.literal(block)};
    SELECT ${selectList(columns)} ${row} AND current_setting('typeorm_outbox.has_lock')::boolean`;
}

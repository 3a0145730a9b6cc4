-- A concurrent build that was cut short leaves an index that cannot be used.
DO $$
DECLARE
  v_index regclass;
BEGIN
  FOR v_index IN SELECT indexrelid FROM pg_catalog.pg_index WHERE NOT indisvalid
    AND indexrelid IN (to_regclass('"outbox".pending_unscoped_key'), to_regclass('"outbox".idempotency_key_unscoped'))
  LOOP
    EXECUTE 'DROP INDEX ' || v_index;
  END LOOP;
END $$;

-- Each keyed enqueue looks here for a key that version 2 has stored. The unique indexes would find it too, but under
-- SERIALIZABLE, callers that read the page on which the others write make each other fail. Nobody writes to these two.
-- Their expressions keep the planner from choosing any other index for that look.
CREATE INDEX IF NOT EXISTS pending_unscoped_key ON "outbox".pending
  ((CASE WHEN key_is_scoped IS NULL THEN type || chr(10) || key END))
  WHERE (CASE WHEN key_is_scoped IS NULL THEN type || chr(10) || key END) IS NOT NULL;

CREATE INDEX IF NOT EXISTS idempotency_key_unscoped ON "outbox".idempotency_key
  ((CASE WHEN is_scoped IS NULL THEN id END))
  WHERE (CASE WHEN is_scoped IS NULL THEN id END) IS NOT NULL;

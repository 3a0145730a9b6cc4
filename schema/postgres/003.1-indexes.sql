-- A concurrent build that was cut short leaves an invalid index, which IF NOT EXISTS would keep. Drop it first.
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

-- Each enqueue with a key looks in these indexes for a key that version 2 stored. The unique indexes would find it too,
-- but under SERIALIZABLE, callers that read a page on which other callers write make each other fail. Version 3 adds no
-- entries to these two, so reading them is safe. They index an expression so that the planner can choose no other index
-- for that lookup.
CREATE INDEX IF NOT EXISTS pending_unscoped_key ON "outbox".pending
  ((CASE WHEN key_is_scoped IS NULL THEN type || chr(10) || key END))
  WHERE (CASE WHEN key_is_scoped IS NULL THEN type || chr(10) || key END) IS NOT NULL;

CREATE INDEX IF NOT EXISTS idempotency_key_unscoped ON "outbox".idempotency_key
  ((CASE WHEN is_scoped IS NULL THEN id END))
  WHERE (CASE WHEN is_scoped IS NULL THEN id END) IS NOT NULL;

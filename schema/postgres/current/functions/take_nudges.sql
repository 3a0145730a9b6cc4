-- Removes a stream's first 200 nudges, the most urgent and then the oldest, and advances their ordering keys. Returns
-- whether the worker should come again at once: more nudges may be waiting, and these made progress.
CREATE FUNCTION "outbox".take_nudges(p_stream text) RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
DECLARE
  v_taken integer;
  v_keys text[];
BEGIN
  WITH taken AS (
    DELETE FROM "outbox".nudge WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM "outbox".nudge WHERE stream = p_stream ORDER BY position LIMIT 200 FOR UPDATE SKIP LOCKED))
    RETURNING ordering_key
  )
  SELECT count(*), array_agg(DISTINCT ordering_key) INTO v_taken, v_keys FROM taken;
  IF v_taken = 0 THEN
    RETURN false;
  END IF;
  RETURN "outbox".advance_keys(array_fill(p_stream, ARRAY[cardinality(v_keys)]), v_keys) > 0 AND v_taken = 200;
END $$;

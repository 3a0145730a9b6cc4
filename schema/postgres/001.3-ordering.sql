-- An ordering key has at most one row that is not parked: its head. Only workers make a head, through these functions.

-- Gives a key a head if it needs one. Never waits: it returns false if anything is locked, and the caller must nudge.
CREATE FUNCTION "outbox".advance_key(p_stream text, p_key text) RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off AS $$
DECLARE
  v_first record;
BEGIN
  -- The lookup must see all that was committed before the lock was won, which an older snapshot would not.
  IF current_setting('transaction_isolation') <> 'read committed'
    OR NOT pg_try_advisory_xact_lock(hashtextextended(p_key, hashtextextended('"outbox"' || p_stream, 0))) THEN
    RETURN false;
  END IF;

  -- One snapshot for both tables, since an operator's retry turns a blocking outcome into a head.
  SELECT p.id, p.parked,
    EXISTS (SELECT FROM "outbox".outcome o WHERE o.stream = p_stream AND o.blocks_key = p_key) AS blocked
  INTO v_first FROM "outbox".pending p
  WHERE p.stream = p_stream AND p.ordering_key = p_key ORDER BY p.parked, p.position LIMIT 1;
  IF NOT FOUND OR NOT v_first.parked OR v_first.blocked THEN
    RETURN true;
  END IF;

  -- The due time rises to now, or the row would appear behind the cursors of busy workers.
  UPDATE "outbox".pending SET parked = false, available_at = greatest(available_at, "outbox".now())
  WHERE id = (SELECT id FROM "outbox".pending WHERE id = v_first.id FOR UPDATE SKIP LOCKED);
  RETURN FOUND;
END $$;

-- Advances keys, and nudges those that it cannot. Returns how many it dealt with. It tries only 200, because each
-- holds a slot in the server's shared lock table until the commit.
CREATE FUNCTION "outbox".advance_keys(p_streams text[], p_keys text[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
  v_advanced integer := 0;
  k record;
BEGIN
  FOR k IN SELECT * FROM unnest(p_streams, p_keys) WITH ORDINALITY u(stream, key, n) LOOP
    IF (CASE WHEN k.n <= 200 THEN "outbox".advance_key(k.stream, k.key) ELSE false END) THEN
      v_advanced := v_advanced + 1;
    ELSE
      INSERT INTO "outbox".nudge (stream, ordering_key) VALUES (k.stream, k.key);
    END IF;
  END LOOP;
  RETURN v_advanced;
END $$;

-- Serves the oldest nudges of a stream. Returns whether more may be waiting.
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

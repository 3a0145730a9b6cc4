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

  -- The head keeps its due time, and so its place in line. That may be behind the cursor of a busy worker.
  UPDATE "outbox".pending SET parked = false
  WHERE id = (SELECT id FROM "outbox".pending WHERE id = v_first.id FOR UPDATE SKIP LOCKED);
  RETURN FOUND;
END $$;

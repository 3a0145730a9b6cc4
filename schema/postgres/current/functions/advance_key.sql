-- Unparks the first message of an ordering key, unless the key already has an unparked message or a Failed message
-- blocks it. Only that one message, the key's head, can be claimed.
--
-- This never waits for a lock. It returns false if it could not do its work, and the caller must then nudge the key so
-- that a worker tries again.
CREATE FUNCTION "outbox".advance_key(p_stream text, p_key text) RETURNS boolean
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off AS $$
DECLARE
  v_first record;
BEGIN
  -- The advisory lock lets one transaction at a time advance a key. The lookup below must see everything that was
  -- committed before that lock was won, which only READ COMMITTED guarantees.
  IF current_setting('transaction_isolation') <> 'read committed'
    OR NOT pg_try_advisory_xact_lock(hashtextextended(p_key, hashtextextended('"outbox"' || p_stream, 0))) THEN
    RETURN false;
  END IF;

  -- One statement reads both tables, so that both are seen at one instant. An operator's retry turns a blocking outcome
  -- into a head, and two statements could miss both.
  SELECT p.id, p.parked,
    EXISTS (SELECT FROM "outbox".outcome o WHERE o.stream = p_stream AND o.blocks_key = p_key) AS blocked
  INTO v_first FROM "outbox".pending p
  WHERE p.stream = p_stream AND p.ordering_key = p_key ORDER BY p.parked, p.position LIMIT 1;
  IF NOT FOUND OR NOT v_first.parked OR v_first.blocked THEN
    RETURN true;
  END IF;

  -- The head keeps its due time, and so its place in the stream. That place may lie before a busy worker's cursor.
  UPDATE "outbox".pending SET parked = false
  WHERE id = (SELECT id FROM "outbox".pending WHERE id = v_first.id FOR UPDATE SKIP LOCKED);
  RETURN FOUND;
END $$;

-- The search of lock_next for an idle worker, which finds one message or none. Returns the locked row, or no rows if
-- nothing is due. Returns null, with nothing locked, if a fuller search is needed.
--
-- It reads the index pending_due backwards, starting from the present in the highest priority. Any row of a lower
-- priority counts as a candidate, due or not, so that the scan stops after two candidates and never walks over rows
-- that are not due.
--
-- The test of octet_length is always true. It is the condition of pending_due, so only a query that repeats it gets
-- that index.
CREATE FUNCTION "outbox".lock_when_idle(p_stream text, p_types text[], p_limits integer[], p_now timestamptz)
RETURNS tid[] LANGUAGE plpgsql AS $$
DECLARE
  v_candidates tid[];
  v_locked tid[] := '{}';
BEGIN
  v_candidates := ARRAY(
    SELECT p.ctid FROM "outbox".pending p
    WHERE p.stream = p_stream AND NOT p.parked AND octet_length(p.type) >= 0
      AND (p.priority, p.available_at) <= ((
        SELECT t.priority FROM "outbox".pending t WHERE t.stream = p_stream AND NOT t.parked AND octet_length(t.type) >= 0
        ORDER BY t.priority DESC LIMIT 1), p_now)
      AND (p.token IS NULL OR p.lease_until <= p_now)
    ORDER BY p.priority DESC, p.available_at DESC LIMIT 2);

  IF cardinality(v_candidates) = 1 THEN
    -- IS TRUE hides these conditions from the indexes, so that the row is fetched by its ctid. A row with an expired claim
    -- is left to the fuller searches, which report it.
    v_locked := ARRAY(
      SELECT p.ctid FROM "outbox".pending p
      WHERE p.ctid = v_candidates[1] AND (p.stream = p_stream AND NOT p.parked AND p.available_at <= p_now) IS TRUE
        AND p.token IS NULL AND p_limits[array_position(p_types, p.type)] > 0
      FOR UPDATE SKIP LOCKED);
  END IF;
  RETURN CASE WHEN v_locked = v_candidates THEN v_locked END;
END $$;

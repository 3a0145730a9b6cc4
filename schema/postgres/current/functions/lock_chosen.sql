-- Locks the rows that a throttle has chosen, as far as they can still be claimed and nobody else has locked them.
-- o_any_expired tells whether any of them holds a claim whose lease has expired.
CREATE FUNCTION "outbox".lock_chosen(p_ids uuid[], p_now timestamptz, OUT o_rows tid[], OUT o_any_expired boolean)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off AS $$
BEGIN
  SELECT coalesce(array_agg(due.ctid), '{}'), coalesce(bool_or(due.token IS NOT NULL), false) INTO o_rows, o_any_expired
  FROM unnest(p_ids) chosen(id), LATERAL (
    SELECT p.ctid, p.token FROM "outbox".pending p
    WHERE p.id = chosen.id AND p.available_at <= p_now AND (p.token IS NULL OR p.lease_until <= p_now)
    FOR UPDATE SKIP LOCKED) due;
END $$;

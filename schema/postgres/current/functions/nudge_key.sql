-- Written by `npm run schema`. Do not edit it.

-- Asks a worker to give a key a head, with the priority of the key's next message. Nudges are served by position, so the
-- priority goes into its upper bits.
CREATE FUNCTION "outbox".nudge_key(p_stream text, p_key text) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off AS $$
DECLARE
  v_priority integer := coalesce((
    SELECT p.priority FROM "outbox".pending p WHERE p.stream = p_stream AND p.ordering_key = p_key
    ORDER BY p.parked, p.position LIMIT 1), 0);
BEGIN
  INSERT INTO "outbox".nudge (position, stream, ordering_key)
  VALUES (nextval('"outbox".position') - (least(greatest(v_priority, -1000000), 1000000)::bigint << 42), p_stream, p_key);
END $$;

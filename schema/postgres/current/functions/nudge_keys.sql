-- Asks a worker to give these keys heads, each with the priority of its next message. Nudges are served by position, so
-- the priority goes into its upper bits.
CREATE FUNCTION "outbox".nudge_keys(p_streams text[], p_keys text[]) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off AS $$
BEGIN
  INSERT INTO "outbox".nudge (position, stream, ordering_key)
  SELECT "outbox".nudge_position(coalesce((
      SELECT p.priority FROM "outbox".pending p WHERE p.stream = k.stream AND p.ordering_key = k.key
      ORDER BY p.parked, p.position LIMIT 1), 0)),
    k.stream, k.key
  FROM unnest(p_streams, p_keys) k(stream, key);
END $$;

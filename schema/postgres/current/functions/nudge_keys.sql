-- Writes a nudge for each pair of a stream and an ordering key. A nudge asks a worker to unpark the key's first
-- message, and has that message's priority.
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

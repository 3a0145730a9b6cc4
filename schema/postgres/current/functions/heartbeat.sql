-- Records that a worker is alive, and renews the leases of its claims. p_ids and p_tokens are pairs. The result is a
-- JSON object, whose lists hold positions in p_ids, counted from 0:
--
--   lost               Claims whose token no longer matches.
--   skipped            Claims that are still the worker's, but were not renewed because their rows are locked.
--   cancelRequested    Claims whose message someone has asked to cancel.
--   hasTwin            Whether another process with the same instance id has been seen since this worker started.
--   hasCancelRequests  Whether any message at all has a cancel request.
CREATE FUNCTION "outbox".heartbeat(
  p_boot_id uuid, p_instance_id text, p_details json, p_lease_ms float8, p_ids uuid[], p_tokens uuid[]
) RETURNS json
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_mergejoin = off SET jit = off AS $$
DECLARE
  v_now timestamptz := "outbox".now();
  v_until timestamptz := v_now + p_lease_ms * interval '1 millisecond';
  v_started_at timestamptz;
  v_rows tid[];
  v_renewed bigint[];
BEGIN
  INSERT INTO "outbox".instance AS i (boot_id, started_at, seen_at, live_until, instance_id, details)
  VALUES (p_boot_id, v_now, v_now, v_until, p_instance_id, p_details)
  ON CONFLICT (boot_id) DO UPDATE SET seen_at = v_now, live_until = v_until
  RETURNING i.started_at INTO v_started_at;

  -- Locked rows are skipped, so that one slow transaction cannot hold up the renewal of all the other leases.
  SELECT array_agg(mine.ctid), array_agg(c.n) INTO v_rows, v_renewed
  FROM unnest(p_ids, p_tokens) WITH ORDINALITY c(id, token, n), LATERAL (
    SELECT p.ctid FROM "outbox".pending p WHERE p.id = c.id AND p.token = c.token FOR UPDATE SKIP LOCKED) mine;
  UPDATE "outbox".pending SET lease_until = v_until WHERE ctid = ANY (v_rows);

  RETURN (
    WITH missed AS (
      SELECT n - 1 AS n,
        (SELECT true FROM "outbox".pending p WHERE p.id = p_ids[n] AND p.token = p_tokens[n]) AS still_mine
      FROM (SELECT generate_series(1, cardinality(p_ids)) EXCEPT SELECT unnest(v_renewed)::integer) x(n)
    )
    SELECT json_build_object(
      'lost', ARRAY(SELECT n FROM missed WHERE still_mine IS NULL),
      'skipped', ARRAY(SELECT n FROM missed WHERE still_mine),
      'cancelRequested', ARRAY(
        SELECT c.n - 1 FROM unnest(p_ids) WITH ORDINALITY c(id, n)
        WHERE c.id IN (SELECT r.message_id FROM "outbox".cancel_request r)),
      'hasTwin', EXISTS (
        SELECT FROM "outbox".instance i
        WHERE i.instance_id = p_instance_id AND i.boot_id <> p_boot_id AND i.seen_at > v_started_at),
      'hasCancelRequests', EXISTS (SELECT FROM "outbox".cancel_request)));
END $$;

-- What workers do from time to time. None of it waits for a row's lock.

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

-- Serves requests whose message went back to New, or whose worker died, before the request was seen.
CREATE FUNCTION "outbox".sweep_cancel_requests() RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
  v_now timestamptz := "outbox".now();
BEGIN
  WITH cancelled AS (
    DELETE FROM "outbox".pending WHERE id = ANY (ARRAY(
      SELECT p.id FROM "outbox".pending p
      WHERE p.id = ANY (ARRAY(SELECT r.message_id FROM "outbox".cancel_request r))
        AND (p.token IS NULL OR p.lease_until <= v_now)
      FOR UPDATE SKIP LOCKED))
    RETURNING *
  ), recorded AS (
    INSERT INTO "outbox".outcome (id, finished_at, attempts, state, stream, type)
    SELECT id, v_now, attempts - (token IS NOT NULL AND NOT charged)::integer, 'Cancelled', stream, type FROM cancelled
  )
  INSERT INTO "outbox".nudge (stream, ordering_key)
  SELECT stream, ordering_key FROM cancelled WHERE ordering_key IS NOT NULL;

  DELETE FROM "outbox".cancel_request WHERE ctid = ANY (ARRAY(
    SELECT r.ctid FROM "outbox".cancel_request r
    WHERE NOT EXISTS (SELECT FROM "outbox".pending p WHERE p.id = r.message_id) FOR UPDATE SKIP LOCKED));
END $$;

CREATE FUNCTION "outbox".purge(p_stream text, p_age_ms float8, p_limit integer) RETURNS integer
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
DECLARE
  v_before timestamptz := "outbox".now() - p_age_ms * interval '1 millisecond';
  v_ids uuid[] := ARRAY(
    SELECT id FROM "outbox".outcome WHERE stream = p_stream AND finished_at < v_before AND blocks_key IS NULL
    ORDER BY finished_at LIMIT p_limit FOR UPDATE SKIP LOCKED);
BEGIN
  DELETE FROM "outbox".outcome WHERE id = ANY (v_ids);
  DELETE FROM "outbox".attempt_error WHERE message_id = ANY (v_ids);
  DELETE FROM "outbox".body WHERE id = ANY (v_ids);
  RETURN cardinality(v_ids);
END $$;

-- STABLE gives it the snapshot of the calling query, which must see the last job of each schedule that it is handed.
CREATE FUNCTION "outbox".due_schedules(p_job_types text[], p_declared_ids text[], p_excluded_ids text[], p_limit integer)
RETURNS TABLE (schedule "outbox".schedule, now timestamptz)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
DECLARE
  v_now timestamptz := "outbox".now();
BEGIN
  RETURN QUERY
  SELECT due.s, v_now FROM unnest(p_job_types) t, LATERAL (
    SELECT s, s.next_run_at FROM "outbox".schedule s
    WHERE s.enabled AND s.job_type = t AND s.next_run_at <= v_now
      AND (NOT s.declared OR s.id = ANY (p_declared_ids)) AND s.id <> ALL (p_excluded_ids)
    ORDER BY s.next_run_at LIMIT p_limit) due
  ORDER BY due.next_run_at LIMIT p_limit;
END $$;

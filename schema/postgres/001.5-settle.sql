-- The ways out of InProgress. Each matches the claim's token, so a late worker changes nothing.
-- p_hold_ms is set inside a longer transaction: a worker that freezes before its COMMIT keeps the rows only that long.

-- Marks claims Succeeded in bulk. Returns the positions, from 0, of those whose token no longer matched.
CREATE FUNCTION "outbox".acknowledge(p_ids uuid[], p_tokens uuid[], p_hold_ms integer) RETURNS integer[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off SET lock_timeout = '5s' AS $$
DECLARE
  v_now timestamptz := "outbox".now();
  v_done_ids uuid[];
  v_done_tokens uuid[];
  v_streams text[];
  v_keys text[];
BEGIN
  IF p_hold_ms IS NOT NULL THEN
    PERFORM set_config('idle_in_transaction_session_timeout', p_hold_ms::text, true);
  END IF;

  -- IS TRUE keeps the pairs from becoming a join, which scans the whole table if its statistics say that it is empty.
  WITH done AS (
    DELETE FROM "outbox".pending p
    WHERE p.id = ANY (p_ids) AND ((p.id, p.token) IN (SELECT * FROM unnest(p_ids, p_tokens))) IS TRUE
    RETURNING p.id, p.token, p.attempts, p.stream, p.type, p.ordering_key
  ), recorded AS (
    INSERT INTO "outbox".outcome (id, finished_at, attempts, state, stream, type)
    SELECT id, v_now, attempts, 'Succeeded', stream, type FROM done
  )
  SELECT array_agg(id), array_agg(token),
    array_agg(stream) FILTER (WHERE ordering_key IS NOT NULL),
    array_agg(ordering_key) FILTER (WHERE ordering_key IS NOT NULL)
  INTO v_done_ids, v_done_tokens, v_streams, v_keys FROM done;

  IF v_keys IS NOT NULL THEN
    PERFORM "outbox".advance_keys(v_streams, v_keys);
  END IF;
  IF cardinality(v_done_ids) = cardinality(p_ids) THEN
    RETURN '{}';
  END IF;
  RETURN ARRAY(SELECT (c.n - 1)::integer FROM unnest(p_ids, p_tokens) WITH ORDINALITY c(id, token, n)
    WHERE (c.id, c.token) NOT IN (SELECT * FROM unnest(v_done_ids, v_done_tokens)));
END $$;

-- For a COMMIT that follows in the same round trip, and must not happen if the claim is lost.
CREATE FUNCTION "outbox".acknowledge_or_fail(p_id uuid, p_token uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF cardinality("outbox".acknowledge(ARRAY[p_id], ARRAY[p_token], NULL)) > 0 THEN
    RAISE 'The claim on message % was lost.', p_id USING ERRCODE = 'OB001';
  END IF;
END $$;

-- Applies settlements of any kind. Returns, for each, the state that it reached or 'lost'.
CREATE FUNCTION "outbox".settle(p_settlements jsonb, p_hold_ms integer) RETURNS text[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET lock_timeout = '5s' AS $$
DECLARE
  v_now timestamptz := "outbox".now();
  v_results text[] := '{}';
  v_streams text[] := '{}';
  v_keys text[] := '{}';
  v_state text;
  v_blocks boolean;
  s record;
  m record;
BEGIN
  IF p_hold_ms IS NOT NULL THEN
    PERFORM set_config('idle_in_transaction_session_timeout', p_hold_ms::text, true);
  END IF;

  FOR s IN
    SELECT * FROM jsonb_to_recordset(p_settlements)
      AS x(id uuid, token uuid, state text, refund boolean, delay float8, error jsonb, "blocksKey" boolean)
  LOOP
    SELECT p.attempts, p.owner, p.stream, p.type, p.ordering_key INTO m
    FROM "outbox".pending p WHERE p.id = s.id AND p.token = s.token FOR UPDATE;
    IF NOT FOUND THEN
      v_results := v_results || 'lost'::text;
      CONTINUE;
    END IF;

    v_state := s.state;
    IF v_state <> 'Succeeded' AND EXISTS (SELECT FROM "outbox".cancel_request r WHERE r.message_id = s.id) THEN
      v_state := 'Cancelled';
    END IF;
    v_results := v_results || v_state;
    IF s.error IS NOT NULL AND NOT s.refund THEN
      INSERT INTO "outbox".attempt_error (message_id, failed_at, attempt, instance_id, name, message, stack)
      VALUES (s.id, v_now, m.attempts, m.owner, s.error ->> 'name', s.error ->> 'message', s.error ->> 'stack');
    END IF;

    IF v_state = 'New' THEN
      UPDATE "outbox".pending p SET token = NULL, owner = NULL, lease_until = NULL, charged = false,
        attempts = p.attempts - s.refund::integer, recovered = p.recovered AND s.refund,
        available_at = coalesce(v_now + s.delay * interval '1 millisecond', p.available_at)
      WHERE p.id = s.id;
      CONTINUE;
    END IF;

    v_blocks := v_state = 'Failed' AND s."blocksKey";
    DELETE FROM "outbox".pending p WHERE p.id = s.id;
    INSERT INTO "outbox".outcome (id, finished_at, attempts, state, stream, type, error_name, error_message, blocks_key)
    VALUES (s.id, v_now, m.attempts - s.refund::integer, v_state, m.stream, m.type,
      CASE WHEN v_state = 'Failed' THEN s.error ->> 'name' END,
      CASE WHEN v_state = 'Failed' THEN s.error ->> 'message' END,
      CASE WHEN v_blocks THEN m.ordering_key END);
    IF m.ordering_key IS NOT NULL AND NOT v_blocks THEN
      v_streams := v_streams || m.stream;
      v_keys := v_keys || m.ordering_key;
    END IF;
  END LOOP;

  PERFORM "outbox".advance_keys(v_streams, v_keys);
  RETURN v_results;
END $$;

-- Marks claimed messages as Succeeded, in bulk. p_ids and p_tokens are pairs. Returns the positions, counted from 0, of
-- the pairs whose token no longer matched, since those claims were lost.
--
-- If p_hold_ms is given, the server ends the transaction once it has been idle that long, so that a frozen process does
-- not keep the row locks.
CREATE FUNCTION "outbox".acknowledge(p_ids uuid[], p_tokens uuid[], p_hold_ms integer) RETURNS integer[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off SET lock_timeout = '5s' AS $$
DECLARE
  v_now timestamptz := "outbox".now();
  -- Most batches come from one claim and so have one token, which saves comparing pairs.
  v_only_token uuid := CASE WHEN p_tokens[1] = ALL (p_tokens) THEN p_tokens[1] END;
  v_done_ids uuid[];
  v_done_tokens uuid[];
  v_streams text[];
  v_keys text[];
BEGIN
  IF p_hold_ms IS NOT NULL THEN
    PERFORM set_config('idle_in_transaction_session_timeout', p_hold_ms::text, true);
  END IF;

  -- CASE keeps the planner from turning the pairs into a join, which would scan the whole table if its statistics say
  -- that it is empty.
  WITH done AS (
    DELETE FROM "outbox".pending p
    WHERE p.id = ANY (p_ids) AND CASE WHEN v_only_token IS NOT NULL THEN p.token = v_only_token
      ELSE (p.id, p.token) IN (SELECT * FROM unnest(p_ids, p_tokens)) END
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

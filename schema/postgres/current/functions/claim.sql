-- The first row has no id, and its payload is a summary of the claim. The claimed messages follow, in order.
CREATE FUNCTION "outbox".claim(
  p_stream text, p_types text[], p_limits integer[], p_limit integer, p_charged integer, p_token uuid, p_owner text,
  p_lease_ms float8, p_inline_length integer, p_cursor jsonb
) RETURNS TABLE (
  id uuid, type text, attempts integer, recovered boolean, "cancelRequested" boolean, ordered boolean,
  deferred boolean, "createdAt" float8, "scheduledAt" float8, "entityId" text, "userId" text, "tenantId" text,
  "correlationId" text, retry text, payload text, metadata text, extras text
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
#variable_conflict use_column
DECLARE
  v_more boolean := false;
  v_now timestamptz;
  v_locked record;
  v_charge_all boolean;
  -- The last row that is charged, when only the first few are.
  v_last_priority integer;
  v_last_time timestamptz;
  v_last_id uuid;
  v_paused boolean;
  v_any_nudge boolean;
  v_any_cancel boolean;
BEGIN
  SELECT EXISTS (SELECT FROM "outbox".paused_stream s WHERE s.stream = p_stream),
    EXISTS (SELECT FROM "outbox".nudge n WHERE n.stream = p_stream), EXISTS (SELECT FROM "outbox".cancel_request)
  INTO v_paused, v_any_nudge, v_any_cancel;
  IF v_paused THEN
    payload := json_build_object('paused', true, 'more', false, 'contended', json_build_array());
    RETURN NEXT;
    RETURN;
  END IF;
  IF v_any_nudge THEN
    v_more := "outbox".take_nudges(p_stream);
    -- A new head keeps its due time, which may lie behind the cursor.
    IF jsonb_typeof(p_cursor) = 'object' THEN
      p_cursor := NULL;
    END IF;
  END IF;

  v_now := "outbox".now();
  v_locked := "outbox".lock_due(p_stream, p_types, p_limits, p_limit, v_now, p_cursor);
  payload := json_build_object(
    'paused', false, 'more', v_more, 'contended', v_locked.o_contended, 'cursor', coalesce(v_locked.p_cursor::text, '{}'));
  RETURN NEXT;
  IF cardinality(v_locked.o_rows) = 0 THEN
    RETURN;
  END IF;

  IF v_locked.o_any_expired THEN
    INSERT INTO "outbox".attempt_error (message_id, failed_at, attempt, instance_id, name, message)
    SELECT p.id, v_now, p.attempts, p.owner, 'WorkerLostError', 'The worker ended or lost its lease during this attempt.'
    FROM "outbox".pending p WHERE p.ctid = ANY (v_locked.o_rows) AND p.token IS NOT NULL AND p.charged;
  END IF;
  v_charge_all := p_charged >= cardinality(v_locked.o_rows);
  IF p_charged > 0 AND NOT v_charge_all THEN
    -- The rows of a single type were locked in order.
    SELECT p.priority, p.available_at, p.id INTO v_last_priority, v_last_time, v_last_id FROM "outbox".pending p
    WHERE p.ctid = ANY (CASE WHEN cardinality(p_types) = 1 THEN v_locked.o_rows[:p_charged] ELSE v_locked.o_rows END)
    ORDER BY p.priority DESC, p.available_at, p.id OFFSET p_charged - 1 LIMIT 1;
  END IF;

  -- A new statement, so its snapshot holds the payload of any 'replace' that committed before the rows were locked.
  RETURN QUERY
  WITH claimed AS (
    UPDATE "outbox".pending p SET
      token = p_token, owner = p_owner, lease_until = v_now + p_lease_ms * interval '1 millisecond', key = NULL,
      attempts = p.attempts + CASE WHEN p.token IS NOT NULL AND NOT p.charged THEN 0 ELSE 1 END,
      recovered = p.recovered OR p.token IS NOT NULL,
      charged = NOT p.recovered AND p.token IS NULL AND (v_charge_all
        OR (v_last_priority, p.available_at, p.id) <= (p.priority, v_last_time, v_last_id)) IS TRUE
    WHERE p.ctid = ANY (v_locked.o_rows)
    RETURNING p.id, p.type, p.attempts, p.recovered, p.ordering_key IS NOT NULL AS ordered, p.priority, p.available_at
  )
  SELECT c.id, c.type, c.attempts, c.recovered,
    v_any_cancel AND EXISTS (SELECT FROM "outbox".cancel_request r WHERE r.message_id = c.id),
    c.ordered, coalesce(b.content_length > p_inline_length, false),
    round(date_part('epoch', b.created_at) * 1000), round(date_part('epoch', b.scheduled_at) * 1000),
    b.entity_id, b.user_id, b.tenant_id, b.correlation_id, b.retry::text,
    CASE WHEN b.content_length <= p_inline_length THEN b.payload::text END,
    CASE WHEN b.content_length <= p_inline_length THEN b.metadata::text END,
    CASE WHEN b.content_length <= p_inline_length THEN b.extras::text END
  FROM (SELECT * FROM claimed ORDER BY priority DESC, available_at, id) c
  -- OFFSET keeps this a lookup. Statistics of an empty table would make a join scan all of it for each row.
  LEFT JOIN LATERAL (SELECT * FROM "outbox".body b WHERE b.id = c.id OFFSET 0) b ON true
  ORDER BY c.priority DESC, c.available_at, c.id;
END $$;

-- Claims due messages of one stream for a worker.
--
-- The problem: many workers ask at once, each for its own types, and each must get the most urgent messages without
-- waiting for another worker or for a business transaction. The cost must follow the size of the claim, and not the
-- size of the backlog.
--
-- The invariant: a message has at most one live claim. A row is taken only under a row lock that was won with SKIP
-- LOCKED, and only if it is due, is not parked behind its ordering key, and has no token or an expired lease. The claim
-- writes a new token into the row, so a write by the earlier holder no longer matches.
--
-- For example, a worker has room for 2 messages of the type 'mail'. Of the due rows A, B, C and D, another claim is
-- locking A, and B's worker died a minute ago. This claim skips A, records a lost attempt for B if it had
-- started, and returns B and C under the new token. The lock_* functions do the locking.
--
-- Of the messages that share an ordering key, all but the first are parked. An enqueue cannot safely unpark a message from
-- the caller's transaction, so it inserts a nudge, which asks the next claim to do that. The column `key` is another thing:
-- it lets an enqueue merge into a message that is still waiting, or replace that message's payload.
--
-- Arguments:
-- - p_types and p_limits are the types to claim and the most to take of each. p_limit is the most to take in all.
-- - p_charged is how many of the first messages start at once. Such a claim is "charged": it counts as an attempt if
--   the worker vanishes. The other messages are prefetched. Their claims raise `attempts` too, but if such a claim
--   lapses, the next claim reuses its number.
-- - p_inline_length is the longest content to return: the payload, the metadata and the library's own extras together.
--   A longer message is marked deferred, and is read when it starts.
-- - p_cursor says where the last claim stopped, or is null to search from the start. lock_next explains it.
-- - p_chosen, unless it is null, names the rows to claim in place of a search. A throttle chooses its own rows.
--
-- The first row of the result has no id, and its payload is a JSON summary of the claim, in which `more` says that nudges
-- are left. The messages follow, by priority, due time and id.
--
-- The SET clauses here and in the other functions hold each statement to its index. The queue's tables fill and empty
-- too fast for their statistics, and a plan that was made for an empty table would scan a full one.
CREATE FUNCTION "outbox".claim_messages(
  p_stream text, p_types text[], p_limits integer[], p_limit integer, p_charged integer, p_token uuid, p_owner text,
  p_lease_ms float8, p_inline_length integer, p_cursor jsonb, p_chosen uuid[]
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
  v_next record;
  v_rows tid[];
  v_any_expired boolean;
  v_contended uuid[] := '{}';
  v_charge_all boolean;
  -- The sort key of the last charged row, when only some rows are charged.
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
    -- A message that has just been unparked keeps its due time, which may lie before the cursor.
    p_cursor := NULL;
  END IF;

  v_now := "outbox".now();
  IF p_chosen IS NULL THEN
    v_next := "outbox".lock_next(p_stream, p_types, p_limits, p_limit, v_now, p_cursor);
    v_rows := v_next.o_rows;
    v_any_expired := v_next.o_any_expired;
    v_contended := v_next.o_contended;
    p_cursor := v_next.p_cursor;
  ELSE
    SELECT c.o_rows, c.o_any_expired INTO v_rows, v_any_expired FROM "outbox".lock_chosen(p_chosen, v_now) c;
  END IF;
  payload := json_build_object(
    'paused', false, 'more', v_more, 'contended', v_contended, 'cursor', coalesce(p_cursor::text, '{}'));
  RETURN NEXT;
  IF cardinality(v_rows) = 0 THEN
    RETURN;
  END IF;

  IF v_any_expired THEN
    INSERT INTO "outbox".attempt_error (message_id, failed_at, attempt, instance_id, name, message)
    SELECT p.id, v_now, p.attempts, p.owner, 'WorkerLostError', 'The worker ended or lost its lease during this attempt.'
    FROM "outbox".pending p WHERE p.ctid = ANY (v_rows) AND p.token IS NOT NULL AND p.charged;
  END IF;
  v_charge_all := p_charged >= cardinality(v_rows);
  IF p_charged > 0 AND NOT v_charge_all THEN
    -- The rows of a single type were locked in order, so only the first of them need to be read.
    SELECT p.priority, p.available_at, p.id INTO v_last_priority, v_last_time, v_last_id FROM "outbox".pending p
    WHERE p.ctid = ANY (CASE WHEN cardinality(p_types) = 1 THEN v_rows[:p_charged] ELSE v_rows END)
    ORDER BY p.priority DESC, p.available_at, p.id OFFSET p_charged - 1 LIMIT 1;
  END IF;

  -- This statement takes a new snapshot, so it sees the payload of any 'replace' that committed before the rows were
  -- locked. Clearing the key lets a new message wait under that key while this one runs.
  --
  -- A recovered message, which has lost a worker before, is never charged here. It may have to wait until it can run apart
  -- from others, and the worker charges it when it starts. Any other row is charged if it sorts no later than the last
  -- charged row. The two priorities change sides in that comparison, because priority sorts downwards. With no charged row
  -- the comparison is null, which IS TRUE makes false.
  RETURN QUERY
  WITH claimed AS (
    UPDATE "outbox".pending p SET
      token = p_token, owner = p_owner, lease_until = v_now + p_lease_ms * interval '1 millisecond', key = NULL,
      attempts = p.attempts + CASE WHEN p.token IS NOT NULL AND NOT p.charged THEN 0 ELSE 1 END,
      recovered = p.recovered OR p.token IS NOT NULL,
      charged = NOT p.recovered AND p.token IS NULL AND (v_charge_all
        OR (v_last_priority, p.available_at, p.id) <= (p.priority, v_last_time, v_last_id)) IS TRUE
    WHERE p.ctid = ANY (v_rows)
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
  -- OFFSET 0 keeps this a lookup by id. As a join, with the statistics of an empty table, it would scan all of body for
  -- each row. The join is an outer one so that a message whose body was deleted by hand is returned, and can be failed.
  LEFT JOIN LATERAL (SELECT * FROM "outbox".body b WHERE b.id = c.id OFFSET 0) b ON true
  ORDER BY c.priority DESC, c.available_at, c.id;
END $$;

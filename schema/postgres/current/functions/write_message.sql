-- Writes one message or event that has been checked, unless its idempotency key is taken. Both the SQL interface and
-- the library call this.
--
-- o_id is the id that stands for the message: its own, that of the idempotency key's holder, or that of the waiting
-- message into which it was merged. o_streams has the streams that got a message, one on each line.
CREATE FUNCTION "outbox".write_message(
  p_is_event boolean, p_id uuid, p_type text, p_stream text, p_priority integer, p_delay_ms float8, p_instant timestamptz,
  p_length integer, p_payload json, p_metadata json, p_extras json, p_retry json,
  p_entity text, p_user text, p_tenant text, p_correlation text, p_ordering_key text, p_key text, p_replace boolean,
  p_idempotency_key text, p_window_ms float8, OUT o_id uuid, OUT o_streams text
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  v_now timestamptz;
  v_event "outbox".body;
  v_subscriptions "outbox".subscription[];
BEGIN
  o_id := p_id;
  IF p_idempotency_key IS NOT NULL THEN
    o_id := "outbox".take_idempotency_key(p_id, p_type, p_idempotency_key, p_window_ms, p_tenant);
    IF o_id <> p_id THEN
      RETURN;
    END IF;
  END IF;

  IF NOT p_is_event THEN
    IF coalesce(p_delay_ms, 0) = 0 AND num_nonnulls(p_instant, p_ordering_key, p_key) = 0 THEN
      PERFORM "outbox".enqueue_one(p_id, p_type, p_stream, p_priority, p_length, p_payload, p_metadata, p_extras, p_retry,
        p_entity, p_user, p_tenant, p_correlation);
    ELSE
      o_id := coalesce((
        SELECT e.waiting FROM "outbox".enqueue_many(
          ARRAY[p_id], ARRAY[p_type], ARRAY[p_stream], ARRAY[p_priority], ARRAY[nullif(p_delay_ms, 0)], ARRAY[p_instant],
          ARRAY[p_length], ARRAY[p_payload], ARRAY[p_metadata], ARRAY[p_extras], ARRAY[p_retry],
          ARRAY[p_entity], ARRAY[p_user], ARRAY[p_tenant], ARRAY[p_correlation],
          ARRAY[p_ordering_key], ARRAY[p_key], ARRAY[p_replace], NULL) e), p_id);
    END IF;
    o_streams := p_stream;
    RETURN;
  END IF;

  -- An event is stored as a message that has already succeeded, and each subscription gets a message of its own. The row in
  -- the table event records which subscriptions were seen, so that a worker can deliver to any that were missed.
  v_now := "outbox".now();
  v_event := ROW(p_id, v_now, "outbox".due_time(v_now, p_delay_ms, p_instant), p_priority, p_length,
    p_type, p_stream, p_entity, p_user, p_tenant, p_correlation, NULL, p_ordering_key, NULL, p_payload, p_metadata, p_extras);
  WITH seen AS (
    SELECT array_agg(s) AS subscriptions, count(*) AS count, string_agg(s.name || '/', '') AS names,
      string_agg(s.stream, chr(10)) AS streams
    FROM "outbox".subscription s WHERE s.event = p_type
  ), kept AS (
    INSERT INTO "outbox".body SELECT (v_event).*
  ), finished AS (
    INSERT INTO "outbox".outcome (id, finished_at, attempts, state, stream, type)
    VALUES (p_id, v_now, 0, 'Succeeded', p_stream, p_type)
  ), recorded AS (
    INSERT INTO "outbox".event (id, published_at, deliveries, type, stream, delivered_to)
    SELECT p_id, v_now, seen.count, p_type, p_stream, concat('/', seen.names) FROM seen
  )
  SELECT seen.subscriptions, seen.streams INTO v_subscriptions, o_streams FROM seen;
  PERFORM "outbox".deliver(v_event, v_subscriptions);
END $$;

-- An array may be null where all of its elements would be, and one type, stream or priority stands for all.
-- Returns a row for each message whose key was waiting.
CREATE OR REPLACE FUNCTION "outbox".enqueue(
  p_ids uuid[], p_types text[], p_streams text[], p_priorities integer[], p_delays float8[], p_instants timestamptz[],
  p_lengths integer[], p_payloads json[], p_metadata json[], p_extras json[], p_retries json[],
  p_entities text[], p_users text[], p_tenants text[], p_correlations text[], p_ordering_keys text[], p_keys text[],
  p_replaces boolean[]
) RETURNS TABLE (asked uuid, waiting uuid)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
  v_now timestamptz := "outbox".now();
  v_key text;
  m record;
BEGIN
  -- The usual call, with one lane and nothing that is decided for each message, is spared the rest.
  IF cardinality(p_types) = 1 AND cardinality(p_streams) = 1 AND cardinality(p_priorities) = 1
    AND num_nonnulls(p_delays, p_instants, p_ordering_keys, p_keys) = 0 THEN
    INSERT INTO "outbox".body (id, created_at, scheduled_at, priority, content_length, type, stream,
      entity_id, user_id, tenant_id, correlation_id, retry, payload, metadata, extras)
    SELECT unnest(p_ids), v_now, v_now, p_priorities[1], unnest(p_lengths), p_types[1], p_streams[1],
      unnest(p_entities), unnest(p_users), unnest(p_tenants), unnest(p_correlations),
      unnest(p_retries), unnest(p_payloads), unnest(p_metadata), unnest(p_extras);
    INSERT INTO "outbox".pending (id, available_at, priority, stream, type)
    SELECT unnest(p_ids), v_now, p_priorities[1], p_streams[1], p_types[1];
    RETURN;
  END IF;

  IF cardinality(p_ids) > 1 THEN
    IF cardinality(p_types) = 1 THEN p_types := array_fill(p_types[1], ARRAY[cardinality(p_ids)]); END IF;
    IF cardinality(p_streams) = 1 THEN p_streams := array_fill(p_streams[1], ARRAY[cardinality(p_ids)]); END IF;
    IF cardinality(p_priorities) = 1 THEN p_priorities := array_fill(p_priorities[1], ARRAY[cardinality(p_ids)]); END IF;
  END IF;

  -- Keyed messages arrive sorted, so two bulk enqueues lock keys in the same order and cannot deadlock.
  IF p_keys IS NOT NULL THEN
    FOR m IN
      SELECT u.*, coalesce(u.instant, v_now + coalesce(u.delay, 0) * interval '1 millisecond') AS due
      FROM unnest(p_ids, p_types, p_streams, p_priorities, p_delays, p_instants, p_lengths, p_payloads, p_metadata,
          p_extras, p_retries, p_entities, p_users, p_tenants, p_correlations, p_keys, p_replaces)
        u(id, type, stream, priority, delay, instant, length, payload, metadata,
          extras, retry, entity_id, user_id, tenant_id, correlation_id, key, replace)
      WHERE u.key IS NOT NULL
    LOOP
      v_key := "outbox".waiting_key(m.type, m.key, m.tenant_id);
      -- Even 'ignore' updates, because the row lock keeps the waiting message from running before the caller commits.
      INSERT INTO "outbox".pending AS p (id, available_at, priority, stream, type, key, key_is_scoped)
      VALUES (m.id, m.due, m.priority, m.stream, m.type, v_key, true)
      ON CONFLICT (type, key) WHERE key IS NOT NULL
      DO UPDATE SET available_at = CASE
        WHEN m.replace IS NOT TRUE THEN p.available_at
        -- Keeps its place in line. A key that is replaced all the time would otherwise never reach the front.
        WHEN m.instant IS NULL AND m.delay IS NULL THEN least(p.available_at, m.due)
        ELSE m.due END
      RETURNING p.id INTO waiting;

      IF waiting = m.id THEN
        INSERT INTO "outbox".body (id, created_at, scheduled_at, priority, content_length, type, stream,
          entity_id, user_id, tenant_id, correlation_id, key, retry, payload, metadata, extras)
        VALUES (m.id, v_now, m.due, m.priority, m.length, m.type, m.stream,
          m.entity_id, m.user_id, m.tenant_id, m.correlation_id, m.key, m.retry, m.payload, m.metadata, m.extras);
      ELSE
        IF m.replace THEN
          -- A throttled message that changes its group is filed anew by a worker.
          UPDATE "outbox".pending p SET group_id = NULL WHERE p.id = waiting AND (p.group_id IS NOT NULL) IS TRUE
            AND m.extras ->> 'group' IS DISTINCT FROM (SELECT b.extras ->> 'group' FROM "outbox".body b WHERE b.id = waiting);
          -- The ids go with the content, so that an erasure by the new ones finds it.
          UPDATE "outbox".body b SET payload = m.payload, metadata = m.metadata, extras = m.extras, scheduled_at = m.due,
            content_length = m.length, entity_id = m.entity_id, user_id = m.user_id, correlation_id = m.correlation_id
          WHERE b.id = waiting;
        END IF;
        asked := m.id;
        RETURN NEXT;
      END IF;
    END LOOP;
  END IF;

  WITH incoming AS (
    SELECT u.*, coalesce(u.instant, v_now + coalesce(u.delay, 0) * interval '1 millisecond') AS due
    FROM unnest(p_ids, p_types, p_streams, p_priorities, p_delays, p_instants, p_lengths, p_payloads, p_metadata,
        p_extras, p_retries, p_entities, p_users, p_tenants, p_correlations, p_ordering_keys, p_keys)
      u(id, type, stream, priority, delay, instant, length, payload, metadata,
        extras, retry, entity_id, user_id, tenant_id, correlation_id, ordering_key, key)
    WHERE u.key IS NULL
  ), bodies AS (
    INSERT INTO "outbox".body (id, created_at, scheduled_at, priority, content_length, type, stream,
      entity_id, user_id, tenant_id, correlation_id, ordering_key, retry, payload, metadata, extras)
    SELECT id, v_now, due, priority, length, type, stream,
      entity_id, user_id, tenant_id, correlation_id, ordering_key, retry, payload, metadata, extras
    FROM incoming
  )
  INSERT INTO "outbox".pending (id, available_at, priority, stream, type, ordering_key, parked, position)
  SELECT id, due, priority, stream, type, ordering_key, ordering_key IS NOT NULL,
    CASE WHEN ordering_key IS NOT NULL THEN nextval('"outbox".position') END
  FROM incoming;

  -- An ordered message starts parked. The caller reads and locks nothing, and a worker finds the key by its nudge.
  -- Nudges are served by position, so the priority goes into its upper bits, as far as they have room for it.
  IF p_ordering_keys IS NOT NULL THEN
    INSERT INTO "outbox".nudge (position, stream, ordering_key)
    SELECT nextval('"outbox".position') - (least(greatest(max(u.priority), -1000000), 1000000)::bigint << 42),
      u.stream, u.key
    FROM unnest(p_streams, p_ordering_keys, p_priorities) u(stream, key, priority)
    WHERE u.key IS NOT NULL GROUP BY u.stream, u.key;
  END IF;
END $$;

-- Writes one message or event that has been checked, unless its idempotency key is taken. Returns the id that stands
-- for it, and the streams that got a message, one on each line.
CREATE OR REPLACE FUNCTION "outbox".write_message(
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

  IF NOT p_is_event AND coalesce(p_delay_ms, 0) = 0 AND num_nonnulls(p_instant, p_ordering_key, p_key) = 0 THEN
    PERFORM "outbox".enqueue_one(p_id, p_type, p_stream, p_priority, p_length, p_payload, p_metadata, p_extras, p_retry,
      p_entity, p_user, p_tenant, p_correlation);
    o_streams := p_stream;
    RETURN;
  END IF;

  IF NOT p_is_event THEN
    -- An array that is null lets enqueue take its short way.
    o_id := coalesce((
      SELECT e.waiting FROM "outbox".enqueue(
        ARRAY[p_id], ARRAY[p_type], ARRAY[p_stream], ARRAY[p_priority], CASE WHEN p_delay_ms > 0 THEN ARRAY[p_delay_ms] END,
        CASE WHEN p_instant IS NOT NULL THEN ARRAY[p_instant] END, ARRAY[p_length], ARRAY[p_payload], ARRAY[p_metadata],
        ARRAY[p_extras], ARRAY[p_retry], ARRAY[p_entity], ARRAY[p_user], ARRAY[p_tenant], ARRAY[p_correlation],
        CASE WHEN p_ordering_key IS NOT NULL THEN ARRAY[p_ordering_key] END,
        CASE WHEN p_key IS NOT NULL THEN ARRAY[p_key] END, ARRAY[p_replace]) e), p_id);
    o_streams := p_stream;
    RETURN;
  END IF;

  v_now := "outbox".now();
  v_event := ROW(p_id, v_now, coalesce(p_instant, v_now + p_delay_ms * interval '1 millisecond'), p_priority, p_length,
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

-- Checks the arguments of send or publish, writes the message, and has the commit wake its workers.
CREATE OR REPLACE FUNCTION "outbox".write_from_sql(
  p_is_event boolean, p_type text, p_payload text, p_stream text, p_entity text, p_user text, p_tenant text,
  p_correlation text, p_metadata json, p_delay interval, p_instant timestamptz, p_priority integer, p_ordering_key text,
  p_idempotency_key text, p_window interval, p_group text, p_max_bytes integer, p_key text, p_on_conflict text
) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
  c_longest constant interval := '36525 days';
  v_problem text;
  v_payload json;
  v_extras text;
  v_written record;
BEGIN
  v_problem := coalesce(
    "outbox".text_problem('type', p_type, 200, true),
    "outbox".text_problem('stream', p_stream, 100, true),
    "outbox".text_problem('entity_id', p_entity, 255, false),
    "outbox".text_problem('user_id', p_user, 255, false),
    "outbox".text_problem('tenant_id', p_tenant, 255, false),
    "outbox".text_problem('correlation_id', p_correlation, 255, false),
    "outbox".text_problem('key', p_key, 255, false),
    "outbox".text_problem('ordering_key', p_ordering_key, 255, false),
    "outbox".text_problem('idempotency_key', p_idempotency_key, 255, false),
    "outbox".text_problem('group_key', p_group, 255, false),
    CASE
      WHEN right(p_type, 7) = ':failed' THEN 'type must not end in '':failed'', which marks a MessageFailed'
      WHEN p_is_event AND strpos(p_type, '/') > 0 THEN 'type must not hold ''/'', which separates an event from its subscriber'
      WHEN p_payload IS NULL THEN 'payload must not be NULL'
      WHEN (p_max_bytes BETWEEN 1 AND 67108864) IS NOT TRUE THEN 'max_payload_bytes must be from 1 to 67108864'
      WHEN octet_length(p_payload) > p_max_bytes THEN 'payload is larger than max_payload_bytes, which is ' || p_max_bytes
      WHEN json_typeof(p_metadata) <> 'object' THEN 'metadata must be a JSON object'
      WHEN octet_length(p_metadata::text) > 8192 THEN 'metadata is larger than the limit of 8192 bytes'
      WHEN p_priority IS NULL THEN 'priority must not be NULL'
      WHEN p_priority < -2147483647 THEN 'priority must be from -2147483647 to 2147483647'
      WHEN p_delay < '0' OR p_delay > c_longest THEN 'delay must be from 0 to 100 years'
      WHEN p_instant < '0001-01-01 00:00+00' OR p_instant >= '10000-01-01 00:00+00' THEN 'available_at must be of the years 1 to 9999'
      WHEN p_delay IS NOT NULL AND p_instant IS NOT NULL THEN 'give delay or available_at, not both'
      WHEN p_on_conflict NOT IN ('ignore', 'replace') THEN 'on_conflict must be ''ignore'' or ''replace'''
      WHEN p_on_conflict IS NOT NULL AND p_key IS NULL THEN 'on_conflict needs a key'
      WHEN p_key IS NOT NULL AND p_ordering_key IS NOT NULL THEN 'give key or ordering_key, not both'
      WHEN p_key IS NOT NULL AND p_idempotency_key IS NOT NULL THEN 'give key or idempotency_key, not both'
      WHEN p_window <= '0' OR p_window > c_longest THEN 'idempotency_window must be longer than 0, and at most 100 years'
      WHEN p_window IS NOT NULL AND p_idempotency_key IS NULL THEN 'idempotency_window needs an idempotency_key'
    END);
  IF v_problem IS NULL AND NOT p_is_event THEN
    SELECT 'type names an event or a subscription. Call publish for the event' INTO v_problem
    FROM "outbox".subscription s WHERE s.event = p_type OR s.type = p_type LIMIT 1;
  END IF;
  IF v_problem IS NULL THEN
    BEGIN
      v_payload := p_payload::json;
    EXCEPTION WHEN invalid_text_representation THEN
      -- The server's own error would quote the payload.
      v_problem := 'payload is not JSON';
    END;
  END IF;
  IF v_problem IS NOT NULL THEN
    RAISE invalid_parameter_value USING MESSAGE =
      format('Cannot %s %L: %s.', CASE WHEN p_is_event THEN 'publish' ELSE 'send' END, left(p_type, 80), v_problem);
  END IF;

  v_extras := '{"group":' || to_json(p_group) || '}';
  v_written := "outbox".write_message(p_is_event, "outbox".new_id(), p_type, p_stream, p_priority,
    coalesce(date_part('epoch', p_delay) * 1000, 0), p_instant, length(concat(p_payload, p_metadata, v_extras)),
    v_payload, p_metadata, v_extras::json, NULL, p_entity, p_user, p_tenant, p_correlation, p_ordering_key, p_key,
    p_on_conflict = 'replace', p_idempotency_key, date_part('epoch', coalesce(p_window, '7 days')) * 1000);
  -- A transaction that has notified cannot be prepared for a two-phase commit, so a setting leaves that out.
  IF coalesce(p_delay, '0') = '0' AND coalesce(nullif(current_setting('typeorm_outbox.notify', true), ''), 'on')::boolean THEN
    PERFORM pg_notify('outbox_' || trim(BOTH '"' FROM '"outbox"'), stream)
    FROM unnest(string_to_array(v_written.o_streams, chr(10))) stream;
  END IF;
  RETURN v_written.o_id;
END $$;

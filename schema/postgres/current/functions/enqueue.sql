-- An array may be null where all of its elements would be, and one type, stream or priority stands for all.
-- Returns a row for each message whose key was waiting.
CREATE FUNCTION "outbox".enqueue(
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

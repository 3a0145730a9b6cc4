-- What runs inside the application's transactions.
--
-- The hot statements of every file are in functions so that their plans are cached without named statements, which
-- PgBouncer may not support. The planner settings pin those plans to the indexes: one made while the tables were
-- empty would otherwise scan them once they are full.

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
  m record;
BEGIN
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
      -- Even 'ignore' updates, because the row lock keeps the waiting message from running before the caller commits.
      INSERT INTO "outbox".pending AS p (id, available_at, priority, stream, type, key)
      VALUES (m.id, m.due, m.priority, m.stream, m.type, m.key)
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
          UPDATE "outbox".body b SET payload = m.payload, scheduled_at = m.due,
            content_length = m.length + coalesce(length(b.metadata::text), 0) + coalesce(length(b.extras::text), 0)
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
  IF p_ordering_keys IS NOT NULL THEN
    INSERT INTO "outbox".nudge (stream, ordering_key)
    SELECT DISTINCT u.stream, u.key FROM unnest(p_streams, p_ordering_keys) u(stream, key) WHERE u.key IS NOT NULL;
  END IF;
END $$;

CREATE FUNCTION "outbox".cancel(p_id uuid) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
  m record;
BEGIN
  BEGIN
    DELETE FROM "outbox".pending WHERE id = p_id AND token IS NULL
    RETURNING attempts, stream, type, ordering_key INTO STRICT m;

    INSERT INTO "outbox".outcome (id, finished_at, attempts, state, stream, type)
    VALUES (p_id, "outbox".now(), m.attempts, 'Cancelled', m.stream, m.type);
    IF m.ordering_key IS NOT NULL THEN
      INSERT INTO "outbox".nudge (stream, ordering_key) VALUES (m.stream, m.ordering_key);
    END IF;
    RETURN 'cancelled';
  EXCEPTION WHEN no_data_found THEN
    -- A delete that lost to a claim matches nothing but keeps the row's lock. Leaving the block gives it up.
    NULL;
  END;

  INSERT INTO "outbox".cancel_request (message_id) SELECT id FROM "outbox".pending WHERE id = p_id;
  IF FOUND THEN
    RETURN 'requested';
  END IF;

  SELECT stream, blocks_key INTO m FROM "outbox".outcome WHERE id = p_id;
  IF NOT FOUND THEN
    RETURN 'unknown';
  ELSIF m.blocks_key IS NULL THEN
    RETURN 'finished';
  END IF;

  UPDATE "outbox".outcome SET state = 'Cancelled', blocks_key = NULL, finished_at = "outbox".now()
  WHERE id = p_id AND blocks_key IS NOT NULL;
  IF NOT FOUND THEN
    -- An operator retried or cancelled it meanwhile.
    RETURN "outbox".cancel(p_id);
  END IF;
  INSERT INTO "outbox".nudge (stream, ordering_key) VALUES (m.stream, m.blocks_key);
  RETURN 'cancelled';
END $$;

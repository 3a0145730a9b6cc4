-- The general way to write messages: any number, with any options. The only other way is enqueue_one, a shortcut for
-- one message with no options. The arguments must have been checked.
--
-- Each array has one element for each message. An array may be null if all of its elements would be. p_types, p_streams
-- and p_priorities may have a single element, which then stands for every message.
--
-- A message with a key is merged if a message of the same type, tenant and key is waiting. It is then not written, and
-- the result has a row with its id and the id of the waiting message. Keyed messages must arrive sorted, so that two
-- callers lock their keys in the same order and cannot deadlock.
--
-- The calls of unnest stand in select lists, where they advance together and pad a short array with nulls. In FROM, the
-- server would first copy each array into a temporary store.
CREATE FUNCTION "outbox".enqueue_many(
  p_ids uuid[], p_types text[], p_streams text[], p_priorities integer[], p_delays float8[], p_instants timestamptz[],
  p_lengths integer[], p_payloads json[], p_metadata json[], p_extras json[], p_retries json[],
  p_entities text[], p_users text[], p_tenants text[], p_correlations text[], p_ordering_keys text[], p_keys text[],
  p_replaces boolean[], p_groups uuid[]
) RETURNS TABLE (asked uuid, waiting uuid)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
  v_now timestamptz := "outbox".now();
  v_keyed_count integer := coalesce(num_nonnulls(VARIADIC p_keys), 0);
  -- For each message that is merged, the id of the waiting message. The array is null if no message is merged.
  v_merged_into uuid[];
  v_stored_key text;
  m record;
BEGIN
  -- The keyed messages get their rows in pending first, one at a time, since that decides which of them are merged.
  IF v_keyed_count > 0 THEN
    FOR m IN
      SELECT u.*, "outbox".due_time(v_now, u.delay, u.instant) AS due FROM (
        SELECT generate_subscripts(p_ids, 1) AS n, unnest(p_ids) AS id, unnest(p_types) AS type,
          unnest(p_streams) AS stream, unnest(p_priorities) AS priority, unnest(p_delays) AS delay,
          unnest(p_instants) AS instant, unnest(p_tenants) AS tenant_id, unnest(p_keys) AS key,
          unnest(p_replaces) AS replace) u
      WHERE u.key IS NOT NULL
    LOOP
      v_stored_key := "outbox".waiting_key(coalesce(m.type, p_types[1]), m.key, m.tenant_id);
      -- Even 'ignore' updates the waiting row, because that lock keeps it from running before the caller commits.
      INSERT INTO "outbox".pending AS p (id, available_at, priority, stream, type, key, key_is_scoped)
      VALUES (m.id, m.due, coalesce(m.priority, p_priorities[1]), coalesce(m.stream, p_streams[1]),
        coalesce(m.type, p_types[1]), v_stored_key, true)
      ON CONFLICT (type, key) WHERE key IS NOT NULL
      DO UPDATE SET available_at = CASE
        WHEN m.replace IS NOT TRUE THEN p.available_at
        -- A due message keeps its earlier due time. Otherwise a key that is replaced all the time would never run.
        WHEN m.instant IS NULL AND m.delay IS NULL THEN least(p.available_at, m.due)
        ELSE m.due END
      RETURNING p.id INTO waiting;

      IF waiting <> m.id THEN
        IF v_merged_into IS NULL THEN
          v_merged_into := array_fill(NULL::uuid, ARRAY[cardinality(p_ids)]);
        END IF;
        v_merged_into[m.n] := waiting;
        asked := m.id;
        RETURN NEXT;
      END IF;
    END LOOP;
  END IF;

  INSERT INTO "outbox".body (id, created_at, scheduled_at, priority, content_length, type, stream,
    entity_id, user_id, tenant_id, correlation_id, key, ordering_key, retry, payload, metadata, extras)
  SELECT u.id, v_now, "outbox".due_time(v_now, u.delay, u.instant), coalesce(u.priority, p_priorities[1]), u.length,
    coalesce(u.type, p_types[1]), coalesce(u.stream, p_streams[1]),
    u.entity_id, u.user_id, u.tenant_id, u.correlation_id, u.key, u.ordering_key, u.retry, u.payload, u.metadata, u.extras
  FROM (
    SELECT unnest(p_ids) AS id, unnest(p_types) AS type, unnest(p_streams) AS stream, unnest(p_priorities) AS priority,
      unnest(p_delays) AS delay, unnest(p_instants) AS instant, unnest(p_lengths) AS length,
      unnest(p_payloads) AS payload, unnest(p_metadata) AS metadata, unnest(p_extras) AS extras, unnest(p_retries) AS retry,
      unnest(p_entities) AS entity_id, unnest(p_users) AS user_id, unnest(p_tenants) AS tenant_id,
      unnest(p_correlations) AS correlation_id, unnest(p_ordering_keys) AS ordering_key, unnest(p_keys) AS key,
      unnest(v_merged_into) AS merged_into) u
  WHERE u.merged_into IS NULL;

  -- A 'replace' gives the waiting message its content. That comes after the insert, since the waiting message may be an
  -- earlier one of this same call.
  IF v_merged_into IS NOT NULL AND true = ANY (p_replaces) THEN
    FOR m IN
      SELECT u.* FROM (
        SELECT unnest(v_merged_into) AS waiting_id, unnest(p_replaces) AS replace, unnest(p_delays) AS delay,
          unnest(p_instants) AS instant, unnest(p_lengths) AS length, unnest(p_payloads) AS payload,
          unnest(p_metadata) AS metadata, unnest(p_extras) AS extras, unnest(p_entities) AS entity_id,
          unnest(p_users) AS user_id, unnest(p_correlations) AS correlation_id) u
      WHERE u.waiting_id IS NOT NULL AND u.replace
    LOOP
      -- If a throttled message changes its group, it loses its group_id, and a worker sets the new one.
      UPDATE "outbox".pending p SET group_id = NULL WHERE p.id = m.waiting_id AND (p.group_id IS NOT NULL) IS TRUE
        AND m.extras ->> 'group' IS DISTINCT FROM (SELECT b.extras ->> 'group' FROM "outbox".body b WHERE b.id = m.waiting_id);
      -- The application's ids are replaced with the content, so that an erasure by the new ids finds that content.
      UPDATE "outbox".body b SET payload = m.payload, metadata = m.metadata, extras = m.extras, content_length = m.length,
        scheduled_at = "outbox".due_time(v_now, m.delay, m.instant),
        entity_id = m.entity_id, user_id = m.user_id, correlation_id = m.correlation_id
      WHERE b.id = m.waiting_id;
    END LOOP;
  END IF;

  -- The messages without a key. A message with an ordering key starts parked, so the caller need not read or lock the
  -- earlier messages of that key.
  IF v_keyed_count < cardinality(p_ids) THEN
    INSERT INTO "outbox".pending (id, available_at, priority, stream, type, ordering_key, parked, position, group_id)
    SELECT u.id, "outbox".due_time(v_now, u.delay, u.instant), coalesce(u.priority, p_priorities[1]),
      coalesce(u.stream, p_streams[1]), coalesce(u.type, p_types[1]), u.ordering_key, u.ordering_key IS NOT NULL,
      CASE WHEN u.ordering_key IS NOT NULL THEN nextval('"outbox".position') END, u.group_id
    FROM (
      SELECT unnest(p_ids) AS id, unnest(p_types) AS type, unnest(p_streams) AS stream, unnest(p_priorities) AS priority,
        unnest(p_delays) AS delay, unnest(p_instants) AS instant, unnest(p_ordering_keys) AS ordering_key,
        unnest(p_keys) AS key, unnest(p_groups) AS group_id) u
    WHERE u.key IS NULL;
  END IF;

  -- A nudge asks a worker to unpark the first message of an ordering key.
  IF num_nonnulls(VARIADIC p_ordering_keys) > 0 THEN
    INSERT INTO "outbox".nudge (position, stream, ordering_key)
    SELECT "outbox".nudge_position(max(coalesce(u.priority, p_priorities[1]))), coalesce(u.stream, p_streams[1]), u.ordering_key
    FROM (SELECT unnest(p_streams) AS stream, unnest(p_priorities) AS priority, unnest(p_ordering_keys) AS ordering_key) u
    WHERE u.ordering_key IS NOT NULL GROUP BY 2, 3;
  END IF;
END $$;

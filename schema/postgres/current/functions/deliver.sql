-- Writes an event's message for each of these subscriptions.
--
-- The event and the subscriptions come as arguments, so that this function reads no table. Under SERIALIZABLE, a
-- publisher that read a page on which other publishers write would make them fail.
CREATE FUNCTION "outbox".deliver(p_event "outbox".body, p_subscriptions "outbox".subscription[]) RETURNS void
LANGUAGE plpgsql STRICT SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  v_extras json := '{"eventId":"' || p_event.id || '"' || coalesce(',' || substr(p_event.extras::text, 2), '}');
  v_key text := p_event.ordering_key;
BEGIN
  WITH deliveries AS (
    SELECT "outbox".new_id() AS id, s.type, s.stream, coalesce(s.priority, p_event.priority) AS priority,
      -- The subscriber's name goes in front of the ordering key, so that one subscriber never waits for another. If
      -- that would be longer than 255 characters, the key's digest stands for it.
      s.name || '/' || CASE WHEN length(s.name || v_key) >= 255 THEN "outbox".digest_of(v_key)::text ELSE v_key END AS key
    FROM unnest(p_subscriptions) s
  ), bodies AS (
    -- The 50 is the length that eventId adds to the extras.
    INSERT INTO "outbox".body (id, created_at, scheduled_at, priority, content_length, type, stream,
      entity_id, user_id, tenant_id, correlation_id, ordering_key, payload, metadata, extras)
    SELECT d.id, p_event.created_at, p_event.scheduled_at, d.priority, p_event.content_length + 50, d.type, d.stream,
      p_event.entity_id, p_event.user_id, p_event.tenant_id, p_event.correlation_id, d.key,
      p_event.payload, p_event.metadata, v_extras
    FROM deliveries d
  ), nudges AS (
    INSERT INTO "outbox".nudge (position, stream, ordering_key)
    SELECT "outbox".nudge_position(d.priority), d.stream, d.key
    FROM deliveries d WHERE v_key IS NOT NULL
  )
  INSERT INTO "outbox".pending (id, available_at, priority, stream, type, ordering_key, parked, position)
  SELECT d.id, p_event.scheduled_at, d.priority, d.stream, d.type, d.key, v_key IS NOT NULL,
    CASE WHEN v_key IS NOT NULL THEN nextval('"outbox".position') END
  FROM deliveries d;
END $$;

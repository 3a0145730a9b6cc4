-- The quick way to write a message, for the commonest call: one message that is due at once, with no key, ordering key
-- or throttle group. The arrays of enqueue_many would take about as long as these two inserts do.
CREATE FUNCTION "outbox".enqueue_one(
  p_id uuid, p_type text, p_stream text, p_priority integer, p_length integer, p_payload json, p_metadata json,
  p_extras json, p_retry json, p_entity text, p_user text, p_tenant text, p_correlation text
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  v_now timestamptz := "outbox".now();
BEGIN
  INSERT INTO "outbox".body (id, created_at, scheduled_at, priority, content_length, type, stream,
    entity_id, user_id, tenant_id, correlation_id, retry, payload, metadata, extras)
  VALUES (p_id, v_now, v_now, p_priority, p_length, p_type, p_stream,
    p_entity, p_user, p_tenant, p_correlation, p_retry, p_payload, p_metadata, p_extras);
  INSERT INTO "outbox".pending (id, available_at, priority, stream, type)
  VALUES (p_id, v_now, p_priority, p_stream, p_type);
END $$;

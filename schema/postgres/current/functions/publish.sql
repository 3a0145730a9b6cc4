-- Publishes an event in the caller's transaction, and returns its id. It takes the arguments of send, except for key
-- and on_conflict.
CREATE FUNCTION "outbox".publish(
  type text, payload anycompatible, stream text DEFAULT 'default', entity_id text DEFAULT NULL, user_id text DEFAULT NULL,
  tenant_id text DEFAULT NULL, correlation_id text DEFAULT NULL, metadata json DEFAULT NULL, delay interval DEFAULT NULL,
  available_at timestamptz DEFAULT NULL, priority integer DEFAULT 0, ordering_key text DEFAULT NULL,
  idempotency_key text DEFAULT NULL, idempotency_window interval DEFAULT NULL, group_key text DEFAULT NULL,
  max_payload_bytes integer DEFAULT 1048576
) RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
  RETURN "outbox".write_from_sql(true, type, payload::text, stream, entity_id, user_id, tenant_id, correlation_id, metadata,
    delay, available_at, priority, ordering_key, idempotency_key, idempotency_window, group_key, max_payload_bytes,
    NULL, NULL);
END $$;

-- The body of send and publish. It checks their arguments, writes the message or event, and has the commit wake the
-- workers. The checks mirror those of enqueue() in TypeScript.
CREATE FUNCTION "outbox".write_from_sql(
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
      -- The server's own error would quote the payload, which must stay out of logs.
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
  -- A transaction that has called pg_notify cannot be prepared for a two-phase commit, so the setting
  -- typeorm_outbox.notify can turn the wake-up off.
  IF coalesce(p_delay, '0') = '0' AND coalesce(nullif(current_setting('typeorm_outbox.notify', true), ''), 'on')::boolean THEN
    PERFORM pg_notify('outbox_' || trim(BOTH '"' FROM '"outbox"'), stream)
    FROM unnest(string_to_array(v_written.o_streams, chr(10))) stream;
  END IF;
  RETURN v_written.o_id;
END $$;

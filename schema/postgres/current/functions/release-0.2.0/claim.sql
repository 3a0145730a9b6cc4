-- Only workers of release 0.2.0 call this, during the deploy. Their last argument is either a cursor, or a JSON array of
-- the ids that a throttle has chosen.
CREATE FUNCTION "outbox".claim(
  p_stream text, p_types text[], p_limits integer[], p_limit integer, p_charged integer, p_token uuid, p_owner text,
  p_lease_ms float8, p_inline_length integer, p_cursor jsonb
) RETURNS TABLE (
  id uuid, type text, attempts integer, recovered boolean, "cancelRequested" boolean, ordered boolean,
  deferred boolean, "createdAt" float8, "scheduledAt" float8, "entityId" text, "userId" text, "tenantId" text,
  "correlationId" text, retry text, payload text, metadata text, extras text
) LANGUAGE plpgsql AS $$
DECLARE
  v_chosen uuid[];
BEGIN
  IF jsonb_typeof(p_cursor) = 'array' THEN
    v_chosen := ARRAY(SELECT jsonb_array_elements_text(p_cursor)::uuid);
    p_cursor := NULL;
  END IF;
  RETURN QUERY SELECT * FROM "outbox".claim_messages(p_stream, p_types, p_limits, p_limit, p_charged, p_token, p_owner,
    p_lease_ms, p_inline_length, p_cursor, v_chosen);
END $$;

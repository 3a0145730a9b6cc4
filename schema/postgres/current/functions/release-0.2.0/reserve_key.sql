-- Only processes of release 0.2.0 call this, during the deploy. They name no tenant, so a live key of any tenant counts
-- as taken. Otherwise they would repeat a message whose key a newer process has stored.
CREATE FUNCTION "outbox".reserve_key(p_id uuid, p_type text, p_key text, p_window_ms float8) RETURNS uuid
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
  v_bare_id uuid := "outbox".key_id(p_type, p_key, NULL);
  v_prefix text := left(v_bare_id::text, 18);
  v_holder uuid;
BEGIN
  SELECT k.message_id INTO v_holder FROM "outbox".idempotency_key k
  WHERE k.id BETWEEN (v_prefix || '-0000-000000000000')::uuid AND (v_prefix || '-ffff-ffffffffffff')::uuid
    AND k.expires_at > "outbox".now();
  IF FOUND THEN
    RETURN v_holder;
  END IF;
  v_holder := "outbox".take_idempotency_key(p_id, p_type, p_key, p_window_ms, NULL);
  -- The caller may have a tenant that it did not name, so mark the key as one of version 2.
  UPDATE "outbox".idempotency_key k SET is_scoped = NULL WHERE k.id = v_bare_id AND k.message_id = p_id;
  RETURN v_holder;
END $$;

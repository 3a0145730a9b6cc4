-- Takes a tenant's idempotency key for the message p_id. Returns the id of the message that holds the key, which is
-- p_id if the key was free. A repeated call writes nothing and keeps no lock. It waits only if the first caller has yet
-- to commit.
CREATE FUNCTION "outbox".take_idempotency_key(p_id uuid, p_type text, p_key text, p_window_ms float8, p_tenant text)
RETURNS uuid LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
  v_bare_id uuid := "outbox".key_id(p_type, p_key, NULL);
  v_key_id uuid := "outbox".key_id(p_type, p_key, p_tenant);
  v_now timestamptz := "outbox".now();
  v_until timestamptz := v_now + p_window_ms * interval '1 millisecond';
  v_holder uuid;
  v_expires_at timestamptz;
  v_tenant text;
BEGIN
  -- A key that version 2 stored has no tenant in its id, and belongs to the tenant of its message. If that message is
  -- gone, any caller may be repeating it, so it counts for every tenant.
  SELECT k.message_id, k.expires_at INTO v_holder, v_expires_at FROM "outbox".idempotency_key k
  WHERE (CASE WHEN k.is_scoped IS NULL THEN k.id END) = v_bare_id;
  IF v_expires_at > v_now THEN
    SELECT t.tenant_id INTO v_tenant FROM "outbox".tenant_of(v_holder) t;
    IF NOT FOUND OR v_tenant IS NOT DISTINCT FROM p_tenant THEN
      RETURN v_holder;
    END IF;
    -- The old key is another tenant's, but occupies the id that a caller with no tenant needs. Move it to its tenant's
    -- id.
    IF p_tenant IS NULL THEN
      INSERT INTO "outbox".idempotency_key AS k (id, message_id, expires_at, is_scoped)
      VALUES ("outbox".key_id(p_type, p_key, v_tenant), v_holder, v_expires_at, true)
      ON CONFLICT (id) DO UPDATE SET message_id = v_holder, expires_at = v_expires_at WHERE k.expires_at <= v_now;
      UPDATE "outbox".idempotency_key k SET expires_at = v_now WHERE k.id = v_bare_id AND k.message_id = v_holder;
    END IF;
  END IF;

  -- The loop repeats only if an expired key is purged, or is taken by another caller, between two of these statements.
  LOOP
    INSERT INTO "outbox".idempotency_key (id, message_id, expires_at, is_scoped) VALUES (v_key_id, p_id, v_until, true)
    ON CONFLICT DO NOTHING;
    EXIT WHEN FOUND;
    SELECT k.message_id INTO v_holder FROM "outbox".idempotency_key k WHERE k.id = v_key_id AND k.expires_at > v_now;
    IF FOUND THEN
      RETURN v_holder;
    END IF;
    UPDATE "outbox".idempotency_key k SET message_id = p_id, expires_at = v_until, is_scoped = true
    WHERE k.id = v_key_id AND k.expires_at <= v_now;
    EXIT WHEN FOUND;
  END LOOP;
  RETURN p_id;
END $$;

-- The id under which a tenant's key is stored. It begins as that of the same key with no tenant does.
CREATE OR REPLACE FUNCTION "outbox".key_id(p_type text, p_key text, p_tenant text) RETURNS uuid LANGUAGE plpgsql STABLE AS $$
DECLARE
  v_id uuid := "outbox".digest_of(p_type || chr(10) || p_key);
BEGIN
  IF p_tenant IS NULL THEN
    RETURN v_id;
  END IF;
  RETURN left(v_id::text, 18) || right("outbox".digest_of(v_id || chr(10) || p_tenant)::text, 18);
END $$;

-- The tenant of a message, and no row if the message is gone. It has its owner's rights, since a role that only
-- enqueues may not read body.
CREATE OR REPLACE FUNCTION "outbox".tenant_of(p_id uuid) RETURNS TABLE (tenant_id text)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
AS $$ SELECT b.tenant_id FROM "outbox".body b WHERE b.id = p_id $$;

-- What pending.key holds for a tenant's key. A message that version 2 left waiting holds the bare key, whatever its
-- tenant. It is first given its own tenant's value, if this caller would otherwise miss it or be merged into it.
CREATE OR REPLACE FUNCTION "outbox".waiting_key(p_type text, p_key text, p_tenant text) RETURNS text
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
  v_holder uuid;
  v_tenant text;
  v_key text;
BEGIN
  SELECT p.id INTO v_holder FROM "outbox".pending p
  WHERE (CASE WHEN p.key_is_scoped IS NULL THEN p.type || chr(10) || p.key END) = p_type || chr(10) || p_key;
  IF FOUND THEN
    SELECT t.tenant_id INTO v_tenant FROM "outbox".tenant_of(v_holder) t;
  END IF;
  IF v_tenant = coalesce(p_tenant, v_tenant) THEN
    v_key := "outbox".key_id(p_type, p_key, v_tenant);
    -- If its tenant has a newer message under this key, that one keeps the key.
    UPDATE "outbox".pending p SET key_is_scoped = true,
      key = CASE WHEN NOT EXISTS (SELECT FROM "outbox".pending o WHERE o.type = p_type AND o.key = v_key) THEN v_key END
    WHERE p.id = v_holder AND (p.key = p_key) IS TRUE;
  END IF;
  RETURN CASE WHEN p_tenant IS NULL THEN p_key ELSE "outbox".key_id(p_type, p_key, p_tenant)::text END;
END $$;

-- Takes a tenant's idempotency key for a message. Returns the id that holds the key, which is p_id if it was free.
-- A repeat writes and locks nothing. It waits only for a first caller that has yet to commit.
CREATE OR REPLACE FUNCTION "outbox".take_idempotency_key(p_id uuid, p_type text, p_key text, p_window_ms float8, p_tenant text)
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
  -- A key that version 2 has stored belongs to the tenant of its message. If that message is gone, any caller may be
  -- repeating it.
  SELECT k.message_id, k.expires_at INTO v_holder, v_expires_at FROM "outbox".idempotency_key k
  WHERE (CASE WHEN k.is_scoped IS NULL THEN k.id END) = v_bare_id;
  IF v_expires_at > v_now THEN
    SELECT t.tenant_id INTO v_tenant FROM "outbox".tenant_of(v_holder) t;
    IF NOT FOUND OR v_tenant IS NOT DISTINCT FROM p_tenant THEN
      RETURN v_holder;
    END IF;
    -- It has the id that a caller with no tenant needs, so it moves to its own tenant's.
    IF p_tenant IS NULL THEN
      INSERT INTO "outbox".idempotency_key AS k (id, message_id, expires_at, is_scoped)
      VALUES ("outbox".key_id(p_type, p_key, v_tenant), v_holder, v_expires_at, true)
      ON CONFLICT (id) DO UPDATE SET message_id = v_holder, expires_at = v_expires_at WHERE k.expires_at <= v_now;
      UPDATE "outbox".idempotency_key k SET expires_at = v_now WHERE k.id = v_bare_id AND k.message_id = v_holder;
    END IF;
  END IF;

  -- It goes round again only if an expired key is purged, or taken by another caller, between two of these statements.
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

-- Hosts of release 0.2.0 call this during the deploy, and give no tenant. So the key of any tenant counts as taken.
CREATE OR REPLACE FUNCTION "outbox".reserve_key(p_id uuid, p_type text, p_key text, p_window_ms float8) RETURNS uuid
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
  UPDATE "outbox".idempotency_key k SET is_scoped = NULL WHERE k.id = v_bare_id AND k.message_id = p_id;
  RETURN v_holder;
END $$;

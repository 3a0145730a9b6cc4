-- Returns what pending.key holds for a tenant's key: the key itself if there is no tenant, and otherwise its key_id.
--
-- A message that version 2 left waiting holds the key itself, whatever its tenant. A caller of that tenant would miss
-- the message, and a caller with no tenant would be merged into it. For either caller, this function first gives the
-- message its tenant's value.
CREATE FUNCTION "outbox".waiting_key(p_type text, p_key text, p_tenant text) RETURNS text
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
  -- True if the old message has a tenant, and the caller has the same tenant or none.
  IF v_tenant = coalesce(p_tenant, v_tenant) THEN
    v_key := "outbox".key_id(p_type, p_key, v_tenant);
    -- If that tenant already has a newer message under this key, the newer message keeps the key and the old one loses
    -- it.
    UPDATE "outbox".pending p SET key_is_scoped = true,
      key = CASE WHEN NOT EXISTS (SELECT FROM "outbox".pending o WHERE o.type = p_type AND o.key = v_key) THEN v_key END
    WHERE p.id = v_holder AND (p.key = p_key) IS TRUE;
  END IF;
  RETURN CASE WHEN p_tenant IS NULL THEN p_key ELSE "outbox".key_id(p_type, p_key, p_tenant)::text END;
END $$;

-- What pending.key holds for a tenant's key. A message that version 2 left waiting holds the bare key, whatever its
-- tenant. It is first given its own tenant's value, if this caller would otherwise miss it or be merged into it.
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
  IF v_tenant = coalesce(p_tenant, v_tenant) THEN
    v_key := "outbox".key_id(p_type, p_key, v_tenant);
    -- If its tenant has a newer message under this key, that one keeps the key.
    UPDATE "outbox".pending p SET key_is_scoped = true,
      key = CASE WHEN NOT EXISTS (SELECT FROM "outbox".pending o WHERE o.type = p_type AND o.key = v_key) THEN v_key END
    WHERE p.id = v_holder AND (p.key = p_key) IS TRUE;
  END IF;
  RETURN CASE WHEN p_tenant IS NULL THEN p_key ELSE "outbox".key_id(p_type, p_key, p_tenant)::text END;
END $$;

-- Returns the id under which a tenant's key is stored. Its first half is that of the same key with no tenant, so the
-- ids of one key for all tenants form one range, which reserve_key searches.
CREATE FUNCTION "outbox".key_id(p_type text, p_key text, p_tenant text) RETURNS uuid LANGUAGE plpgsql STABLE AS $$
DECLARE
  v_id uuid := "outbox".digest_of(p_type || chr(10) || p_key);
BEGIN
  IF p_tenant IS NULL THEN
    RETURN v_id;
  END IF;
  RETURN left(v_id::text, 18) || right("outbox".digest_of(v_id || chr(10) || p_tenant)::text, 18);
END $$;

-- The functions of version 2 now call new ones. Where PUBLIC may not execute new functions, the roles that could enqueue
-- or acknowledge would fail from the moment of the migration, so they get the new ones too.
DO $$
DECLARE
  v_role text;
BEGIN
  FOR v_role IN
    SELECT DISTINCT CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
    FROM pg_catalog.pg_proc p, aclexplode(coalesce(p.proacl, acldefault('f', p.proowner))) a
    WHERE p.oid IN ('"outbox".enqueue'::regproc, '"outbox".write_message'::regproc, '"outbox".acknowledge'::regproc)
  LOOP
    EXECUTE 'GRANT EXECUTE ON FUNCTION "outbox".key_id, "outbox".tenant_of, "outbox".waiting_key, '
      '"outbox".take_idempotency_key, "outbox".nudge_keys, "outbox".raise_counters TO ' || v_role;
  END LOOP;
END $$;

-- A signal now reads the tenant of the workflows that it finds by their entity.
DO $$
DECLARE
  v_role text;
BEGIN
  FOR v_role IN
    SELECT CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
    FROM pg_catalog.pg_attribute c, aclexplode(c.attacl) a
    WHERE c.attrelid = '"outbox".body'::regclass AND c.attname = 'entity_id' AND a.privilege_type = 'SELECT'
  LOOP
    EXECUTE 'GRANT SELECT (tenant_id) ON "outbox".body TO ' || v_role;
  END LOOP;
END $$;

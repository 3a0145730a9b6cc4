-- In version 3, a signal that finds workflows by their entity also reads their tenant. So each role that may read
-- entity_id gets tenant_id too.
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

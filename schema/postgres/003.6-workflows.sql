-- Requests that a worker check a step that waits for children, because a child or the workflow has ended. A transaction
-- that ends a message only inserts here, and so locks no other message. A worker deletes the row once it has acted.
CREATE TABLE IF NOT EXISTS "outbox".workflow_check (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  step_id uuid NOT NULL,
  -- A child that was cancelled or deleted, and whose row in workflow_child does not say so yet.
  child_id uuid
) WITH (vacuum_truncate = false);

-- Each role gets the rights on this table that it has on workflow_child, so that an upgrade needs no grants.
DO $$
DECLARE
  v_grant record;
BEGIN
  FOR v_grant IN
    SELECT a.privilege_type, CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS role
    FROM pg_catalog.pg_class c, aclexplode(c.relacl) a
    WHERE c.oid = '"outbox".workflow_child'::regclass AND a.privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
  LOOP
    EXECUTE format('GRANT %s ON "outbox".workflow_check TO %s', v_grant.privilege_type, v_grant.role);
  END LOOP;
END $$;

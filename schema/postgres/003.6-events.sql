-- The ordered deliveries that were written after those of later events, and so stand too far back among the messages of
-- their ordering key. A row is removed some time after its delivery has finished.
CREATE TABLE IF NOT EXISTS "outbox".late_delivery (
  id uuid PRIMARY KEY,
  ordering_key text COLLATE "C" NOT NULL
) WITH (vacuum_truncate = false);

-- New subscriptions that could not be written to the table subscription, because another transaction held a lock on it.
-- Publishers never read this table. Workers deliver to these subscriptions, and move them over once the lock is free.
CREATE TABLE IF NOT EXISTS "outbox".new_subscriber (
  type text COLLATE "C" PRIMARY KEY,
  event text COLLATE "C" NOT NULL,
  name text COLLATE "C" NOT NULL,
  stream text COLLATE "C" NOT NULL,
  priority integer
);

-- The DO block keeps migrate() from taking this script for one that holds only indexes, which it would build
-- concurrently.
DO $$
BEGIN
  CREATE INDEX IF NOT EXISTS late_delivery_of_key ON "outbox".late_delivery (ordering_key);
END $$;

-- Each role gets the rights on these tables that it has on subscription, so that an upgrade needs no grants.
DO $$
DECLARE
  v_grant record;
BEGIN
  FOR v_grant IN
    SELECT a.privilege_type, CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS role
    FROM pg_catalog.pg_class c, aclexplode(c.relacl) a
    WHERE c.oid = '"outbox".subscription'::regclass AND a.privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
  LOOP
    EXECUTE format('GRANT %s ON "outbox".late_delivery, "outbox".new_subscriber TO %s',
      v_grant.privilege_type, v_grant.role);
  END LOOP;
END $$;

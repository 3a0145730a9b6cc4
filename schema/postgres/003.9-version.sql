-- Shows the version in the catalog, for roles that may enqueue and may not read schema_version. Nothing calls it.
CREATE OR REPLACE FUNCTION "outbox".version_3() RETURNS void LANGUAGE sql AS $$ $$;

INSERT INTO "outbox".schema_version (version) VALUES (3);

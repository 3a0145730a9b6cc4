-- Nothing calls this function. Its name shows the version in the catalog, for roles that may enqueue but may not read
-- schema_version.
CREATE OR REPLACE FUNCTION "outbox".version_3() RETURNS void LANGUAGE sql AS $$ $$;

INSERT INTO "outbox".schema_version (version) VALUES (3);

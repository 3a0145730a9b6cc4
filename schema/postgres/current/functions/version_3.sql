-- Written by `npm run schema`. Do not edit it.

-- Shows the version in the catalog, for roles that may enqueue and may not read schema_version. Nothing calls it.
CREATE FUNCTION "outbox".version_3() RETURNS void LANGUAGE sql AS $$ $$;

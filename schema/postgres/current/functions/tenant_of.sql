-- Returns the tenant of a message, or no row if the message is gone. It runs with its owner's rights, since a role that
-- only enqueues may not read body.
CREATE FUNCTION "outbox".tenant_of(p_id uuid) RETURNS TABLE (tenant_id text)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
AS $$ SELECT b.tenant_id FROM "outbox".body b WHERE b.id = p_id $$;

-- Only processes of release 0.2.0 call this, during the deploy. It is enqueue_many without throttle groups.
CREATE FUNCTION "outbox".enqueue(
  p_ids uuid[], p_types text[], p_streams text[], p_priorities integer[], p_delays float8[], p_instants timestamptz[],
  p_lengths integer[], p_payloads json[], p_metadata json[], p_extras json[], p_retries json[],
  p_entities text[], p_users text[], p_tenants text[], p_correlations text[], p_ordering_keys text[], p_keys text[],
  p_replaces boolean[]
) RETURNS TABLE (asked uuid, waiting uuid) LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY SELECT * FROM "outbox".enqueue_many(p_ids, p_types, p_streams, p_priorities, p_delays, p_instants,
    p_lengths, p_payloads, p_metadata, p_extras, p_retries, p_entities, p_users, p_tenants, p_correlations,
    p_ordering_keys, p_keys, p_replaces, NULL);
END $$;

-- Only processes of release 0.2.0 call this, during the deploy. It is enqueue_many without keys.
CREATE FUNCTION "outbox".enqueue_in_groups(
  p_ids uuid[], p_types text[], p_streams text[], p_priorities integer[], p_delays float8[], p_instants timestamptz[],
  p_lengths integer[], p_payloads json[], p_metadata json[], p_extras json[], p_retries json[],
  p_entities text[], p_users text[], p_tenants text[], p_correlations text[], p_ordering_keys text[], p_groups uuid[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM "outbox".enqueue_many(p_ids, p_types, p_streams, p_priorities, p_delays, p_instants,
    p_lengths, p_payloads, p_metadata, p_extras, p_retries, p_entities, p_users, p_tenants, p_correlations,
    p_ordering_keys, NULL, NULL, p_groups);
END $$;

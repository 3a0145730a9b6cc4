-- As enqueue, for messages that have no key, and each with the group under which to file it.
CREATE FUNCTION "outbox".enqueue_in_groups(
  p_ids uuid[], p_types text[], p_streams text[], p_priorities integer[], p_delays float8[], p_instants timestamptz[],
  p_lengths integer[], p_payloads json[], p_metadata json[], p_extras json[], p_retries json[],
  p_entities text[], p_users text[], p_tenants text[], p_correlations text[], p_ordering_keys text[], p_groups uuid[]
) RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  v_now timestamptz := "outbox".now();
BEGIN
  WITH incoming AS (
    SELECT u.id, coalesce(u.type, p_types[1]) AS type, coalesce(u.stream, p_streams[1]) AS stream,
      coalesce(u.priority, p_priorities[1]) AS priority,
      coalesce(u.instant, v_now + coalesce(u.delay, 0) * interval '1 millisecond') AS due,
      u.length, u.payload, u.metadata, u.extras, u.retry, u.entity_id, u.user_id, u.tenant_id, u.correlation_id,
      u.ordering_key, u.group_id
    FROM unnest(p_ids, p_types, p_streams, p_priorities, p_delays, p_instants, p_lengths, p_payloads, p_metadata,
        p_extras, p_retries, p_entities, p_users, p_tenants, p_correlations, p_ordering_keys, p_groups)
      u(id, type, stream, priority, delay, instant, length, payload, metadata,
        extras, retry, entity_id, user_id, tenant_id, correlation_id, ordering_key, group_id)
  ), bodies AS (
    INSERT INTO "outbox".body (id, created_at, scheduled_at, priority, content_length, type, stream,
      entity_id, user_id, tenant_id, correlation_id, ordering_key, retry, payload, metadata, extras)
    SELECT id, v_now, due, priority, length, type, stream,
      entity_id, user_id, tenant_id, correlation_id, ordering_key, retry, payload, metadata, extras
    FROM incoming
  ), nudges AS (
    INSERT INTO "outbox".nudge (position, stream, ordering_key)
    SELECT nextval('"outbox".position') - (least(greatest(max(priority), -1000000), 1000000)::bigint << 42),
      stream, ordering_key
    FROM incoming WHERE ordering_key IS NOT NULL GROUP BY stream, ordering_key
  )
  INSERT INTO "outbox".pending (id, available_at, priority, stream, type, ordering_key, parked, position, group_id)
  SELECT id, due, priority, stream, type, ordering_key, ordering_key IS NOT NULL,
    CASE WHEN ordering_key IS NOT NULL THEN nextval('"outbox".position') END, group_id
  FROM incoming;
END $$;

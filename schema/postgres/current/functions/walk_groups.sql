-- Lets a throttle take its groups in turn. It visits up to p_groups groups in the order of their ids, starting after
-- p_after and wrapping round to the lowest, and reads up to p_each claimable rows of each type in each.
--
-- The result is a JSON array of [group, message id, type], in that order of groups. The id is null where a group has
-- rows but none can be claimed. The recursive query jumps from one group to the next in the index pending_group, so it
-- reads a few entries for each group, however many messages wait there.
CREATE FUNCTION "outbox".walk_groups(p_stream text, p_types text[], p_after uuid, p_groups integer, p_each integer)
RETURNS json LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_sort = off SET enable_incremental_sort = off SET jit = off AS $$
DECLARE
  c_nil constant uuid := '00000000-0000-0000-0000-000000000000';
  v_now timestamptz := "outbox".now();
BEGIN
  RETURN (
    SELECT coalesce(array_to_json(array_agg(ARRAY[g.group_id::text, head.id::text, g.type]
      ORDER BY g.turn, head.priority DESC, head.available_at, head.id)), '[]')
    FROM (
      SELECT t.type, w.group_id, dense_rank() OVER (ORDER BY w.group_id <= p_after, w.group_id) AS turn
      FROM unnest(p_types) t(type), LATERAL (
        WITH RECURSIVE walk(group_id, has_wrapped) AS (
          SELECT p_after, false
          UNION ALL
          SELECT coalesce(step.group_id, c_nil), w.has_wrapped OR step.group_id IS NULL FROM walk w, LATERAL (
            SELECT (
              SELECT p.group_id FROM "outbox".pending p
              WHERE p.stream = p_stream AND p.type = t.type AND p.group_id > w.group_id AND NOT p.parked
              ORDER BY p.group_id LIMIT 1) AS group_id OFFSET 0) step
          WHERE NOT w.has_wrapped OR step.group_id <= p_after
        )
        SELECT group_id FROM walk WHERE group_id <> c_nil AND (has_wrapped OR group_id <> p_after) LIMIT p_groups) w
    ) g LEFT JOIN LATERAL (
      SELECT p.id, p.priority, p.available_at FROM "outbox".pending p
      WHERE p.stream = p_stream AND p.type = g.type AND p.group_id = g.group_id AND NOT p.parked
        AND p.available_at <= v_now AND (p.token IS NULL OR p.lease_until <= v_now)
      ORDER BY p.priority DESC, p.available_at, p.id LIMIT p_each) head ON true
    WHERE g.turn <= p_groups);
END $$;

-- The search of lock_next for a worker with many types. It reads the stream's rows of all types in the order they
-- should run, from the index pending_due, so its cost does not grow with the number of types.
--
-- It has to pass over the rows that it cannot take: those of other types, of a type that is at its limit, or under
-- another transaction's lock. After about four such rows for each type, a look at every type would be cheaper. It then
-- sets o_gave_up, and lock_by_type goes on with o_limits_left.
--
-- p_position is where the last search stopped: [priority, due time, id, the types that were passed over on the way]. It
-- is used only if this claim asks for none of those types, since their rows lie before it. p_find_contended asks for
-- o_contended. lock_next explains the results, and lock_when_idle the test of octet_length.
CREATE FUNCTION "outbox".lock_by_stream(
  p_stream text, p_types text[], p_limits integer[], p_limit integer, p_now timestamptz, p_find_contended boolean,
  INOUT p_position jsonb, OUT o_rows tid[], OUT o_any_expired boolean, OUT o_contended uuid[],
  OUT o_gave_up boolean, OUT o_limits_left integer[]
) LANGUAGE plpgsql AS $$
DECLARE
  c_first_id constant uuid := '00000000-0000-0000-0000-000000000000';
  c_few_priorities constant integer := 4;
  v_room integer := p_limit;
  v_passed integer := 0;
  -- The priority that is being read, and the last row that was read in it. A null id means that the reading has not begun.
  v_priority integer;
  v_after_time timestamptz;
  v_after_id uuid;
  v_passed_types jsonb;
  -- One round reads up to v_to_read rows, picks some of them, and then locks those.
  v_to_read integer;
  v_read integer;
  v_picked tid[];
  v_may_pick integer[];
  v_is_exhausted boolean;
  v_room_before integer;
  v_type_index integer;
  v_row record;
  v_got record;
  -- How often the search has stepped down to a lower priority, and how often it may before one scan is cheaper.
  v_steps integer := 0;
  v_max_steps bigint;
BEGIN
  o_rows := '{}';
  o_any_expired := false;
  o_contended := '{}';
  o_gave_up := false;
  o_limits_left := p_limits;
  v_priority := (
    SELECT p.priority FROM "outbox".pending p WHERE p.stream = p_stream AND NOT p.parked AND octet_length(p.type) >= 0
    ORDER BY p.priority DESC LIMIT 1);

  WHILE v_room > 0 AND v_priority IS NOT NULL LOOP
    o_gave_up := v_passed >= 4 * cardinality(p_types);
    EXIT WHEN o_gave_up;

    IF v_after_id IS NULL THEN
      IF (p_position ->> 0)::integer = v_priority AND NOT (p_position -> 3) ?| p_types THEN
        v_after_time := p_position ->> 1;
        v_after_id := p_position ->> 2;
        v_passed_types := p_position -> 3;
      ELSE
        v_after_time := '-infinity';
        v_after_id := c_first_id;
        v_passed_types := '[]';
      END IF;
    END IF;

    -- Pick rows without locking them. The more rows have been in the way so far, the further this round reads.
    v_to_read := v_room + v_passed;
    v_read := 0;
    v_picked := '{}';
    v_may_pick := o_limits_left;
    FOR v_row IN
      SELECT p.ctid, p.type, p.available_at, p.id FROM "outbox".pending p
      WHERE p.stream = p_stream AND p.priority = v_priority AND NOT p.parked AND octet_length(p.type) >= 0
        AND (p.available_at, p.id) > (v_after_time, v_after_id) AND p.available_at <= p_now
        AND (p.token IS NULL OR p.lease_until <= p_now)
      ORDER BY p.available_at, p.id LIMIT v_to_read
    LOOP
      v_type_index := array_position(p_types, v_row.type);
      EXIT WHEN cardinality(v_picked) = v_room;
      -- This type has reached its limit only if the rows picked for it can be locked. So lock them before passing this row.
      EXIT WHEN v_may_pick[v_type_index] = 0 AND o_limits_left[v_type_index] > 0;
      IF v_may_pick[v_type_index] > 0 THEN
        v_picked := v_picked || v_row.ctid;
        v_may_pick[v_type_index] := v_may_pick[v_type_index] - 1;
      ELSE
        v_passed := v_passed + 1;
        IF NOT v_passed_types ? v_row.type THEN
          v_passed_types := v_passed_types || to_jsonb(v_row.type);
        END IF;
      END IF;
      v_read := v_read + 1;
      v_after_time := v_row.available_at;
      v_after_id := v_row.id;
    END LOOP;
    -- This priority has no more due rows if the query came back short, and the loop did not leave early.
    v_is_exhausted := v_read < v_to_read AND (v_read = 0 OR v_row.id = v_after_id);

    IF v_picked <> '{}' THEN
      v_room_before := v_room;
      FOR v_got IN
        SELECT due.type, count(*)::integer AS count, array_agg(due.ctid) AS rows,
          bool_or(due.token IS NOT NULL) AS any_expired
        FROM (
          SELECT p.ctid, p.type, p.token FROM "outbox".pending p
          WHERE p.ctid = ANY (v_picked) AND p.available_at <= p_now AND (p.token IS NULL OR p.lease_until <= p_now)
          FOR UPDATE SKIP LOCKED) due
        GROUP BY due.type
      LOOP
        v_type_index := array_position(p_types, v_got.type);
        o_rows := o_rows || v_got.rows;
        o_any_expired := o_any_expired OR v_got.any_expired;
        v_room := v_room - v_got.count;
        o_limits_left[v_type_index] := o_limits_left[v_type_index] - v_got.count;
      END LOOP;

      -- A picked row that another transaction holds has been passed over too.
      IF v_room_before - v_room < cardinality(v_picked) THEN
        DECLARE
          v_skipped tid[] := ARRAY(SELECT unnest(v_picked) EXCEPT SELECT unnest(o_rows));
        BEGIN
          v_passed := v_passed + cardinality(v_skipped);
          o_contended := o_contended || ARRAY(
            SELECT p.id FROM "outbox".pending p
            WHERE p_find_contended AND p.ctid = ANY (v_skipped) AND p.key IS NOT NULL AND p.token IS NULL
              AND p.available_at <= p_now - interval '1 second'
            LIMIT greatest(20 - cardinality(o_contended), 0));
        END;
      END IF;
    END IF;

    IF v_room = 0 OR NOT v_is_exhausted THEN
      p_position := jsonb_build_array(v_priority, v_after_time, v_after_id, v_passed_types);
      CONTINUE;
    END IF;

    -- Go down to the next priority, by a step or by a scan. lock_by_type explains the choice.
    v_after_id := NULL;
    v_steps := v_steps + 1;
    IF v_steps > c_few_priorities THEN
      v_max_steps := coalesce(v_max_steps, pg_relation_size('"outbox".pending_due') / 8192 / 16);
    END IF;
    IF v_steps > v_max_steps THEN
      v_priority := (
        SELECT p.priority FROM "outbox".pending p
        WHERE p.stream = p_stream AND p.priority < v_priority AND NOT p.parked AND octet_length(p.type) >= 0
          AND p.available_at <= p_now AND (p.token IS NULL OR p.lease_until <= p_now)
        ORDER BY p.priority DESC LIMIT 1);
    ELSE
      v_priority := (
        SELECT p.priority FROM "outbox".pending p
        WHERE p.stream = p_stream AND p.priority < v_priority AND NOT p.parked AND octet_length(p.type) >= 0
        ORDER BY p.priority DESC LIMIT 1);
    END IF;
  END LOOP;
END $$;

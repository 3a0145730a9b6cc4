-- Locks the next due rows. A lane is the rows of one stream, type and priority: one range of pending_claim, in the order
-- they should run. Reading lane by lane never walks over rows of other types, but costs a few pages for each type. So
-- a claim of many types first reads the whole stream from pending_due, for as long as few rows are in its way.
--
-- The cursor holds, for each type, the last row that it took: [priority, due time, id]. Starting there skips the dead
-- index entries that pile up while a long transaction holds back vacuum. Under the empty name it holds the same for
-- pending_due, followed by the types that were passed over on the way there.
--
-- In place of a cursor, an array names the very rows to lock, which a throttle has chosen.
CREATE FUNCTION "outbox".lock_due(
  p_stream text, p_types text[], p_limits integer[], p_limit integer, p_now timestamptz, INOUT p_cursor jsonb,
  OUT o_rows tid[], OUT o_any_expired boolean, OUT o_contended uuid[]
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off AS $$
DECLARE
  c_first_id constant uuid := '00000000-0000-0000-0000-000000000000';
  c_few_types constant integer := 8;
  c_few_priorities constant integer := 4;
  v_from_start boolean := p_cursor IS NULL;
  v_room integer := p_limit;
  v_sighted tid[];
  v_priorities integer[];
  v_priority integer;
  v_candidate integer;
  v_lanes integer[];
  v_shares integer[];
  v_all_due_fit boolean;
  v_after_time timestamptz[];
  v_after_id uuid[];
  v_lane integer;
  v_share integer;
  v_got record;
  -- What was locked through pending_due. SKIP LOCKED does not skip this transaction's own locks.
  v_taken tid[] := '{}';
  -- How often the claim has stepped down to a lower priority, and how often it may before one scan is cheaper.
  v_steps integer := 0;
  v_max_steps bigint;
BEGIN
  o_rows := '{}';
  o_any_expired := false;
  o_contended := '{}';

  IF jsonb_typeof(p_cursor) = 'array' THEN
    SELECT coalesce(array_agg(due.ctid), '{}'), coalesce(bool_or(due.token IS NOT NULL), false) INTO o_rows, o_any_expired
    FROM jsonb_array_elements_text(p_cursor) chosen(id), LATERAL (
      SELECT p.ctid, p.token FROM "outbox".pending p
      WHERE p.id = chosen.id::uuid AND p.available_at <= p_now AND (p.token IS NULL OR p.lease_until <= p_now)
      FOR UPDATE SKIP LOCKED) due;
    p_cursor := NULL;
    RETURN;
  END IF;

  -- An idle worker finds one message or none. This reads back from now, and takes any row of a lower priority for a
  -- second message, so that it never walks over rows that are not due.
  IF v_from_start AND p_limit > 0 THEN
    v_sighted := ARRAY(
      SELECT p.ctid FROM "outbox".pending p
      WHERE p.stream = p_stream AND NOT p.parked AND octet_length(p.type) >= 0
        AND (p.priority, p.available_at) <= ((
          SELECT t.priority FROM "outbox".pending t WHERE t.stream = p_stream AND NOT t.parked AND octet_length(t.type) >= 0
          ORDER BY t.priority DESC LIMIT 1), p_now)
        AND (p.token IS NULL OR p.lease_until <= p_now)
      ORDER BY p.priority DESC, p.available_at DESC LIMIT 2);
    IF cardinality(v_sighted) = 1 THEN
      o_rows := ARRAY(
        SELECT p.ctid FROM "outbox".pending p
        WHERE p.ctid = v_sighted[1] AND (p.stream = p_stream AND NOT p.parked AND p.available_at <= p_now) IS TRUE
          AND p.token IS NULL AND p_limits[array_position(p_types, p.type)] > 0
        FOR UPDATE SKIP LOCKED);
    END IF;
    IF o_rows = v_sighted THEN
      RETURN;
    END IF;
  END IF;

  IF cardinality(p_types) > c_few_types THEN
    DECLARE
      v_time timestamptz;
      v_id uuid;
      v_passed integer := 0;
      v_passed_types jsonb;
      v_ahead integer;
      v_seen integer;
      v_picked tid[];
      v_left integer[];
      v_is_last boolean;
      m record;
    BEGIN
      v_priority := (
        SELECT p.priority FROM "outbox".pending p WHERE p.stream = p_stream AND NOT p.parked AND octet_length(p.type) >= 0
        ORDER BY p.priority DESC LIMIT 1);

      -- Passing over this many rows costs less than a look at every type would.
      WHILE v_passed < 4 * cardinality(p_types) LOOP
        IF v_priority IS NULL OR v_room <= 0 THEN
          RETURN;
        END IF;
        IF v_id IS NULL THEN
          v_time := '-infinity';
          v_id := c_first_id;
          v_passed_types := '[]';
          IF (p_cursor -> '' ->> 0)::integer = v_priority AND NOT (p_cursor -> '' -> 3) ?| p_types THEN
            v_time := p_cursor -> '' ->> 1;
            v_id := p_cursor -> '' ->> 2;
            v_passed_types := p_cursor -> '' -> 3;
          END IF;
        END IF;

        -- Pick without locks, so that no row is locked and then left.
        v_ahead := v_room + v_passed;
        v_seen := 0;
        v_picked := '{}';
        v_left := p_limits;
        FOR m IN
          SELECT p.ctid, p.type, p.available_at, p.id FROM "outbox".pending p
          WHERE p.stream = p_stream AND p.priority = v_priority AND NOT p.parked AND octet_length(p.type) >= 0
            AND (p.available_at, p.id) > (v_time, v_id) AND p.available_at <= p_now
            AND (p.token IS NULL OR p.lease_until <= p_now)
          ORDER BY p.available_at, p.id LIMIT v_ahead
        LOOP
          v_lane := array_position(p_types, m.type);
          -- A type is not known to be at its limit until the rows that were picked for it have been locked.
          EXIT WHEN cardinality(v_picked) = v_room OR (v_left[v_lane] = 0 AND p_limits[v_lane] > 0);
          IF v_left[v_lane] > 0 THEN
            v_picked := v_picked || m.ctid;
            v_left[v_lane] := v_left[v_lane] - 1;
          ELSE
            v_passed := v_passed + 1;
            IF NOT v_passed_types ? m.type THEN
              v_passed_types := v_passed_types || to_jsonb(m.type);
            END IF;
          END IF;
          v_seen := v_seen + 1;
          v_time := m.available_at;
          v_id := m.id;
        END LOOP;
        v_is_last := v_seen < v_ahead AND (v_seen = 0 OR m.id = v_id);

        IF v_picked <> '{}' THEN
          FOR v_got IN
            SELECT due.type, count(*)::integer AS count, array_agg(due.ctid) AS rows,
              bool_or(due.token IS NOT NULL) AS any_expired
            FROM (
              SELECT p.ctid, p.type, p.token FROM "outbox".pending p
              WHERE p.ctid = ANY (v_picked) AND p.available_at <= p_now AND (p.token IS NULL OR p.lease_until <= p_now)
              FOR UPDATE SKIP LOCKED) due
            GROUP BY due.type
          LOOP
            v_lane := array_position(p_types, v_got.type);
            o_rows := o_rows || v_got.rows;
            o_any_expired := o_any_expired OR v_got.any_expired;
            v_room := v_room - v_got.count;
            p_limits[v_lane] := p_limits[v_lane] - v_got.count;
          END LOOP;

          IF cardinality(o_rows) < cardinality(v_taken) + cardinality(v_picked) THEN
            v_picked := ARRAY(SELECT unnest(v_picked) EXCEPT SELECT unnest(o_rows));
            v_passed := v_passed + cardinality(v_picked);
            o_contended := o_contended || ARRAY(
              SELECT p.id FROM "outbox".pending p
              WHERE v_from_start AND p.ctid = ANY (v_picked) AND p.key IS NOT NULL AND p.token IS NULL
                AND p.available_at <= p_now - interval '1 second'
              LIMIT greatest(20 - cardinality(o_contended), 0));
          END IF;
          v_taken := o_rows;
        END IF;

        IF NOT v_is_last OR v_room = 0 THEN
          p_cursor := coalesce(p_cursor, '{}')
            || jsonb_build_object('', jsonb_build_array(v_priority, v_time, v_id, v_passed_types));
          CONTINUE;
        END IF;
        v_id := NULL;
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
    END;
    IF v_room = 0 THEN
      RETURN;
    END IF;
    v_steps := 0;
    v_max_steps := NULL;
  END IF;

  -- A backward scan meets the newest entry of the top lane, not the dead ones at its front.
  v_priorities := ARRAY(
    SELECT (SELECT p.priority FROM "outbox".pending p WHERE p.stream = p_stream AND p.type = t AND NOT p.parked
      ORDER BY p.priority DESC LIMIT 1)
    FROM unnest(p_types) t);

  WHILE v_room > 0 LOOP
    v_priority := NULL;
    FOREACH v_candidate IN ARRAY v_priorities LOOP
      v_priority := greatest(v_priority, v_candidate);
    END LOOP;
    EXIT WHEN v_priority IS NULL;
    v_lanes := array_positions(v_priorities, v_priority);
    FOREACH v_lane IN ARRAY v_lanes LOOP
      v_after_time[v_lane] := '-infinity';
      v_after_id[v_lane] := c_first_id;
      CONTINUE WHEN p_cursor IS NULL;
      IF (p_cursor -> p_types[v_lane] ->> 0)::integer = v_priority THEN
        v_after_time[v_lane] := p_cursor -> p_types[v_lane] ->> 1;
        v_after_id[v_lane] := p_cursor -> p_types[v_lane] ->> 2;
      END IF;
    END LOOP;

    IF cardinality(v_lanes) = 1 THEN
      v_shares := ARRAY[least(v_room, p_limits[v_lanes[1]])];
      v_all_due_fit := false;
    ELSE
      -- Merge the lanes without locks to learn each one's share, so that no row is locked and then left.
      WITH earliest AS (
        SELECT lane FROM unnest(v_lanes) lane, LATERAL (
          SELECT p.available_at, p.id FROM "outbox".pending p
          WHERE p.stream = p_stream AND p.type = p_types[lane] AND p.priority = v_priority AND NOT p.parked
            AND (p.available_at, p.id) > (v_after_time[lane], v_after_id[lane]) AND p.available_at <= p_now
            AND (p.token IS NULL OR p.lease_until <= p_now) AND p.ctid <> ALL (v_taken)
          ORDER BY p.available_at, p.id LIMIT least(v_room, p_limits[lane])) due
        ORDER BY due.available_at, due.id LIMIT v_room
      )
      SELECT ARRAY(SELECT (SELECT count(*) FROM earliest e WHERE e.lane = l) FROM unnest(v_lanes) l),
        (SELECT count(*) FROM earliest) < v_room
      INTO v_shares, v_all_due_fit;
    END IF;

    FOR i IN 1 .. cardinality(v_lanes) LOOP
      v_lane := v_lanes[i];
      v_share := v_shares[i];
      CONTINUE WHEN v_share = 0 AND NOT v_all_due_fit AND p_limits[v_lane] > 0;
      SELECT count(*)::integer AS count, array_agg(due.ctid) AS rows, bool_or(due.token IS NOT NULL) AS any_expired,
        max(due.available_at) AS last_time, (array_agg(due.id))[count(*)] AS last_id
      INTO v_got FROM (
        SELECT p.ctid, p.token, p.available_at, p.id FROM "outbox".pending p
        WHERE p.stream = p_stream AND p.type = p_types[v_lane] AND p.priority = v_priority AND NOT p.parked
          AND (p.available_at, p.id) > (v_after_time[v_lane], v_after_id[v_lane]) AND p.available_at <= p_now
          AND (p.token IS NULL OR p.lease_until <= p_now) AND p.ctid <> ALL (v_taken)
        ORDER BY p.available_at, p.id LIMIT v_share FOR UPDATE SKIP LOCKED) due;

      IF v_got.count > 0 THEN
        o_rows := o_rows || v_got.rows;
        o_any_expired := o_any_expired OR v_got.any_expired;
        v_room := v_room - v_got.count;
        p_limits[v_lane] := p_limits[v_lane] - v_got.count;
        IF v_got.count = v_share THEN
          p_cursor := coalesce(p_cursor, '{}')
            || jsonb_build_object(p_types[v_lane], jsonb_build_array(v_priority, v_got.last_time, v_got.last_id));
        END IF;
      END IF;

      -- Callers that take turns on one key can keep its row locked for ever. Report overdue rows that were skipped.
      IF v_from_start AND v_share > 0
        AND (SELECT true FROM "outbox".pending p WHERE p.type = p_types[v_lane] AND p.key IS NOT NULL
          ORDER BY p.key LIMIT 1) THEN
        o_contended := o_contended || ARRAY(
          SELECT skipped.id FROM (
            SELECT p.id, p.key FROM "outbox".pending p
            WHERE p.stream = p_stream AND p.type = p_types[v_lane] AND p.priority = v_priority AND NOT p.parked
              AND p.available_at <= p_now - interval '1 second' AND p.token IS NULL AND p.ctid <> ALL (o_rows)
              AND (p.available_at, p.id)
                < (CASE WHEN v_got.count < v_share THEN 'infinity' ELSE v_got.last_time END, v_got.last_id)
            ORDER BY p.available_at, p.id LIMIT 20) skipped
          WHERE skipped.key IS NOT NULL);
      END IF;

      IF p_limits[v_lane] = 0 THEN
        v_priorities[v_lane] := NULL;
      ELSIF v_all_due_fit OR v_got.count < v_share THEN
        -- A step costs a few pages however long the lane is. A scan for the next due row costs a page for every hundred
        -- rows, however many lanes they are in. Step until that has cost about as much as a scan could.
        IF v_steps > v_max_steps THEN
          v_priorities[v_lane] := (
            SELECT p.priority FROM "outbox".pending p
            WHERE p.stream = p_stream AND p.type = p_types[v_lane] AND p.priority < v_priority AND NOT p.parked
              AND p.available_at <= p_now AND (p.token IS NULL OR p.lease_until <= p_now)
            ORDER BY p.priority DESC LIMIT 1);
          CONTINUE;
        END IF;
        v_priorities[v_lane] := (
          SELECT p.priority FROM "outbox".pending p
          WHERE p.stream = p_stream AND p.type = p_types[v_lane] AND p.priority < v_priority AND NOT p.parked
          ORDER BY p.priority DESC LIMIT 1);
        CONTINUE WHEN v_priorities[v_lane] IS NULL;
        v_steps := v_steps + 1;
        IF v_steps > c_few_priorities THEN
          v_max_steps := coalesce(v_max_steps, pg_relation_size('"outbox".pending_claim') / 8192 / 16);
        END IF;
      END IF;
    END LOOP;
  END LOOP;
END $$;

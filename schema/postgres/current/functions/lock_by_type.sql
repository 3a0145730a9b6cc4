-- The general search of lock_next. The rows of one stream, type and priority are a "lane": one range of the index
-- pending_claim, in the order they should run. Reading lane by lane never walks over the rows of other types, however
-- many wait.
--
-- Each type has a current lane, at first that of its highest priority. Each round takes the current lanes that share
-- the highest priority, divides the room among them by due time, and locks each lane's share. A type whose lane runs
-- out moves down to its next priority.
--
-- For example, there is room for 3. At priority 5, type A has rows due at 10:00 and 10:03, and type B at 10:01 and
-- 10:02. The shares are 1 for A and 2 for B. If another transaction holds B's second row, B's lane has run out, and the
-- next round takes A's 10:03.
--
-- p_locked holds the rows that this claim has locked already, which SKIP LOCKED would not skip. p_positions holds,
-- under each type's name, the last row that a claim took: [priority, due time, id]. p_find_contended asks for
-- o_contended. lock_next explains the results.
CREATE FUNCTION "outbox".lock_by_type(
  p_stream text, p_types text[], p_limits integer[], p_limit integer, p_now timestamptz, p_find_contended boolean,
  p_locked tid[], INOUT p_positions jsonb, OUT o_rows tid[], OUT o_any_expired boolean, OUT o_contended uuid[]
) LANGUAGE plpgsql AS $$
DECLARE
  c_first_id constant uuid := '00000000-0000-0000-0000-000000000000';
  c_few_priorities constant integer := 4;
  v_room integer := p_limit;
  -- These are indexed like p_types: the priority of the type's current lane, or null once the type is finished, and the
  -- row after which that lane is read.
  v_priorities integer[];
  v_after_time timestamptz[];
  v_after_id uuid[];
  -- The round's priority, its lanes as indexes into p_types, and the share of each.
  v_priority integer;
  v_lanes integer[];
  v_shares integer[];
  v_all_due_fit boolean;
  v_candidate integer;
  v_lane integer;
  v_share integer;
  v_got record;
  -- How often the search has stepped down to a lower priority, and how often it may before one scan is cheaper.
  v_steps integer := 0;
  v_max_steps bigint;
BEGIN
  o_rows := '{}';
  o_any_expired := false;
  o_contended := '{}';

  -- A backward scan meets the newest entry of the top lane first, and so avoids the dead entries at the lane's front.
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
      IF (p_positions -> p_types[v_lane] ->> 0)::integer = v_priority THEN
        v_after_time[v_lane] := p_positions -> p_types[v_lane] ->> 1;
        v_after_id[v_lane] := p_positions -> p_types[v_lane] ->> 2;
      ELSE
        v_after_time[v_lane] := '-infinity';
        v_after_id[v_lane] := c_first_id;
      END IF;
    END LOOP;

    IF cardinality(v_lanes) = 1 THEN
      v_shares := ARRAY[least(v_room, p_limits[v_lanes[1]])];
      v_all_due_fit := false;
    ELSE
      -- Merge the lanes by due time, without locks, and count how many of the earliest rows each lane has.
      WITH earliest AS (
        SELECT lane FROM unnest(v_lanes) lane, LATERAL (
          SELECT p.available_at, p.id FROM "outbox".pending p
          WHERE p.stream = p_stream AND p.type = p_types[lane] AND p.priority = v_priority AND NOT p.parked
            AND (p.available_at, p.id) > (v_after_time[lane], v_after_id[lane]) AND p.available_at <= p_now
            AND (p.token IS NULL OR p.lease_until <= p_now) AND p.ctid <> ALL (p_locked)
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
      -- This lane's rows are later than those that fill the room. It stays current, in case another lane falls short.
      CONTINUE WHEN v_share = 0 AND NOT v_all_due_fit AND p_limits[v_lane] > 0;

      SELECT count(*)::integer AS count, array_agg(due.ctid) AS rows, bool_or(due.token IS NOT NULL) AS any_expired,
        max(due.available_at) AS last_time, (array_agg(due.id))[count(*)] AS last_id
      INTO v_got FROM (
        SELECT p.ctid, p.token, p.available_at, p.id FROM "outbox".pending p
        WHERE p.stream = p_stream AND p.type = p_types[v_lane] AND p.priority = v_priority AND NOT p.parked
          AND (p.available_at, p.id) > (v_after_time[v_lane], v_after_id[v_lane]) AND p.available_at <= p_now
          AND (p.token IS NULL OR p.lease_until <= p_now) AND p.ctid <> ALL (p_locked)
        ORDER BY p.available_at, p.id LIMIT v_share FOR UPDATE SKIP LOCKED) due;

      IF v_got.count > 0 THEN
        o_rows := o_rows || v_got.rows;
        o_any_expired := o_any_expired OR v_got.any_expired;
        v_room := v_room - v_got.count;
        p_limits[v_lane] := p_limits[v_lane] - v_got.count;
        -- A lane that gave its whole share may be read again, by the next round or the next claim.
        IF v_got.count = v_share THEN
          p_positions := coalesce(p_positions, '{}')
            || jsonb_build_object(p_types[v_lane], jsonb_build_array(v_priority, v_got.last_time, v_got.last_id));
        END IF;
      END IF;

      -- Look for keyed rows that were skipped, but only if some message of this type has a key.
      IF p_find_contended AND v_share > 0
        AND (SELECT true FROM "outbox".pending p WHERE p.type = p_types[v_lane] AND p.key IS NOT NULL
          ORDER BY p.key LIMIT 1) THEN
        o_contended := o_contended || ARRAY(
          SELECT skipped.id FROM (
            SELECT p.id, p.key FROM "outbox".pending p
            WHERE p.stream = p_stream AND p.type = p_types[v_lane] AND p.priority = v_priority AND NOT p.parked
              AND p.available_at <= p_now - interval '1 second' AND p.token IS NULL
              AND p.ctid <> ALL (p_locked) AND p.ctid <> ALL (o_rows)
              AND (p.available_at, p.id)
                < (CASE WHEN v_got.count < v_share THEN 'infinity' ELSE v_got.last_time END, v_got.last_id)
            ORDER BY p.available_at, p.id LIMIT 20) skipped
          WHERE skipped.key IS NOT NULL);
      END IF;

      IF p_limits[v_lane] = 0 THEN
        v_priorities[v_lane] := NULL;
      ELSIF v_all_due_fit OR v_got.count < v_share THEN
        -- The lane has run out, and there are two ways down. A step to the next lane costs a few pages, however long the
        -- lane is, but may find nothing due there. A scan for the next due row costs a page for every hundred rows that
        -- are not due, however many lanes they are in. So step until that has cost about as much as a scan could.
        IF v_steps > v_max_steps THEN
          v_priorities[v_lane] := (
            SELECT p.priority FROM "outbox".pending p
            WHERE p.stream = p_stream AND p.type = p_types[v_lane] AND p.priority < v_priority AND NOT p.parked
              AND p.available_at <= p_now AND (p.token IS NULL OR p.lease_until <= p_now)
            ORDER BY p.priority DESC LIMIT 1);
        ELSE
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
      END IF;
    END LOOP;
  END LOOP;
END $$;

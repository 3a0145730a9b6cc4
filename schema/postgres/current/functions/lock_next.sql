-- Finds and locks the next rows for claim_messages: the highest priority first, then the earliest due time, within the
-- limit of each type and the limit in all.
--
-- No one way of searching is cheap for every backlog, so this function tries three, and stops at the first that has
-- the whole answer:
--
--   lock_when_idle  Looks at two index entries. Enough if the stream has at most one due message, and otherwise null.
--   lock_by_stream  For a worker with many types. Reads the stream in order, and gives up if it meets too many rows
--                   that it cannot take.
--   lock_by_type    Reads each type by itself. Always enough, but costs a few pages for each type.
--
-- The three run under this function's SET clauses, so call them only from here. Each avoids locking a row that the
-- claim would then leave, since other workers would skip that row.
--
-- The cursor lets a busy worker start where its last claim stopped. That skips the dead index entries which pile up at
-- the front while a long transaction holds back vacuum. It is a JSON object, with lock_by_type's position under the
-- name of each type, and lock_by_stream's position under the empty name. A row that appears before the cursor is found
-- when the worker next passes no cursor, which it does at least once a second.
--
-- o_any_expired tells whether any locked row holds a claim whose lease has expired. o_contended lists messages with a
-- key that were skipped although they have been due for a second: callers that enqueue one key in turn can keep its row
-- locked for ever. The worker then queues for that lock and clears the key. Only a search from the start looks for them.
CREATE FUNCTION "outbox".lock_next(
  p_stream text, p_types text[], p_limits integer[], p_limit integer, p_now timestamptz, INOUT p_cursor jsonb,
  OUT o_rows tid[], OUT o_any_expired boolean, OUT o_contended uuid[]
) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off AS $$
DECLARE
  c_few_types constant integer := 8;
  v_from_start boolean := p_cursor IS NULL;
  v_by_stream record;
  v_by_type record;
BEGIN
  o_any_expired := false;
  o_contended := '{}';

  IF v_from_start AND p_limit > 0 THEN
    o_rows := "outbox".lock_when_idle(p_stream, p_types, p_limits, p_now);
    IF o_rows IS NOT NULL THEN
      RETURN;
    END IF;
  END IF;
  o_rows := '{}';

  IF cardinality(p_types) > c_few_types THEN
    v_by_stream := "outbox".lock_by_stream(p_stream, p_types, p_limits, p_limit, p_now, v_from_start, p_cursor -> '');
    o_rows := v_by_stream.o_rows;
    o_any_expired := v_by_stream.o_any_expired;
    o_contended := v_by_stream.o_contended;
    IF v_by_stream.p_position IS NOT NULL THEN
      p_cursor := coalesce(p_cursor, '{}') || jsonb_build_object('', v_by_stream.p_position);
    END IF;
    IF NOT v_by_stream.o_gave_up THEN
      RETURN;
    END IF;
    p_limits := v_by_stream.o_limits_left;
  END IF;

  v_by_type := "outbox".lock_by_type(
    p_stream, p_types, p_limits, p_limit - cardinality(o_rows), p_now, v_from_start, o_rows, p_cursor);
  o_rows := o_rows || v_by_type.o_rows;
  o_any_expired := o_any_expired OR v_by_type.o_any_expired;
  o_contended := o_contended || v_by_type.o_contended;
  p_cursor := v_by_type.p_positions;
END $$;

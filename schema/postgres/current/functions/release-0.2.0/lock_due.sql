-- Only version 2's text of claim calls this. A claim that waits for the migration's table lock goes on with that text
-- afterwards, so the migration must not drop this function. p_cursor is a cursor, or a JSON array of chosen ids.
CREATE FUNCTION "outbox".lock_due(
  p_stream text, p_types text[], p_limits integer[], p_limit integer, p_now timestamptz, INOUT p_cursor jsonb,
  OUT o_rows tid[], OUT o_any_expired boolean, OUT o_contended uuid[]
) LANGUAGE plpgsql AS $$
BEGIN
  IF jsonb_typeof(p_cursor) = 'array' THEN
    SELECT NULL, c.o_rows, c.o_any_expired, '{}' INTO p_cursor, o_rows, o_any_expired, o_contended
    FROM "outbox".lock_chosen(ARRAY(SELECT jsonb_array_elements_text(p_cursor)::uuid), p_now) c;
  ELSE
    SELECT n.* INTO p_cursor, o_rows, o_any_expired, o_contended
    FROM "outbox".lock_next(p_stream, p_types, p_limits, p_limit, p_now, lock_due.p_cursor) n;
  END IF;
END $$;

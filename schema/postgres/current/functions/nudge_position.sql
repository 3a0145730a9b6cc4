-- The position of a new nudge. Workers serve nudges from the lowest position, so the priority is subtracted in the upper
-- bits, which have room for a million either way. The lower 42 bits keep nudges of one priority in the order of arrival.
CREATE FUNCTION "outbox".nudge_position(p_priority integer) RETURNS bigint LANGUAGE sql
AS $$ SELECT nextval('"outbox".position') - (least(greatest(p_priority, -1000000), 1000000)::bigint << 42) $$;

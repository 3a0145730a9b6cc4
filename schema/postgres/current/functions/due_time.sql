-- When a new message is due: at its instant if it has one, and otherwise after its delay. The planner inlines this.
CREATE FUNCTION "outbox".due_time(p_now timestamptz, p_delay_ms float8, p_instant timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE AS $$ SELECT coalesce(p_instant, p_now + p_delay_ms * interval '1 millisecond', p_now) $$;

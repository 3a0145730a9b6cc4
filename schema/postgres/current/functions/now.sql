-- The clock that every statement reads. The planner inlines it, and the testing kit replaces it to move time on.
CREATE FUNCTION "outbox".now() RETURNS timestamptz LANGUAGE sql AS $$ SELECT clock_timestamp() $$;

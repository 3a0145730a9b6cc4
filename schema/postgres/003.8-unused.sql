-- Only release 0.1.0 called these.
DROP FUNCTION IF EXISTS
  "outbox".cancel(uuid),
  "outbox".drop_key(uuid),
  "outbox".settle(jsonb, integer),
  "outbox".sweep_cancel_requests(),
  "outbox".purge(text, float8, integer),
  "outbox".due_schedules(text[], text[], text[], integer);

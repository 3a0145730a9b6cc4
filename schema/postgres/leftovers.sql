-- Runs before a first install. TypeORM's dropSchema drops tables and views, and leaves the rest of an earlier install.
-- An install is all or nothing, and fails if a name is taken. So where two functions that only this library would make
-- are found, all of these are its own. Otherwise they are the application's, and stay.
DO $$
BEGIN
  IF (SELECT count(*) FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
    WHERE n.nspname = trim(BOTH '"' FROM '"outbox"') AND (p.proname, p.proargnames[1]) IN
      (('take_nudges', 'p_stream'), ('acknowledge_or_fail', 'p_id'))) < 2 THEN
    RETURN;
  END IF;
  DROP FUNCTION IF EXISTS
    "outbox".now(),
    "outbox".enqueue(uuid[], text[], text[], integer[], float8[], timestamptz[], integer[], json[], json[], json[],
      json[], text[], text[], text[], text[], text[], text[], boolean[]),
    "outbox".cancel(uuid),
    "outbox".advance_key(text, text),
    "outbox".advance_keys(text[], text[]),
    "outbox".take_nudges(text),
    "outbox".lock_due(text, text[], integer[], integer, timestamptz, jsonb),
    "outbox".claim(text, text[], integer[], integer, integer, uuid, text, float8, integer, jsonb),
    "outbox".drop_key(uuid),
    "outbox".acknowledge(uuid[], uuid[], integer),
    "outbox".acknowledge_or_fail(uuid, uuid),
    "outbox".settle(jsonb, integer),
    "outbox".heartbeat(uuid, text, json, float8, uuid[], uuid[]),
    "outbox".sweep_cancel_requests(),
    "outbox".purge(text, float8, integer),
    "outbox".due_schedules(text[], text[], text[], integer);
  -- Those of version 2 are the library's own only if it got that far.
  IF to_regproc('"outbox".write_from_sql') IS NOT NULL THEN
    DROP FUNCTION IF EXISTS "outbox".enqueue_one;
    DROP FUNCTION IF EXISTS "outbox".new_id(), "outbox".digest_of(text), "outbox".reserve_key, "outbox".write_message,
      "outbox".text_problem, "outbox".write_from_sql, "outbox".enqueue_in_groups, "outbox".walk_groups,
      "outbox".send(text, anycompatible, text, text, text, text, text, json, interval, timestamptz, integer, text, text,
        interval, text, integer, text, text),
      "outbox".publish(text, anycompatible, text, text, text, text, text, json, interval, timestamptz, integer, text, text,
        interval, text, integer);
  END IF;
  IF to_regproc('"outbox".version_3') IS NOT NULL THEN
    DROP FUNCTION IF EXISTS "outbox".version_3, "outbox".key_id, "outbox".tenant_of, "outbox".waiting_key,
      "outbox".take_idempotency_key, "outbox".nudge_keys, "outbox".raise_counters;
  END IF;
  DROP SEQUENCE IF EXISTS "outbox".position;
END $$;

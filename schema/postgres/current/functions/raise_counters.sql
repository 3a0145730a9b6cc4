-- Raises each sequence that is behind the numbers in its table. Logical replication copies rows but not sequences, so
-- after a move to another server, new messages would sort before waiting ones.
--
-- The tables may be too large to read, so each sequence is compared with a sample. A sequence that is behind jumps so
-- far that it also passes the numbers outside the sample.
--
-- This function runs with its owner's rights, since a worker may use the sequences but not set them.
CREATE FUNCTION "outbox".raise_counters() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_sort = off
SET jit = off AS $$
DECLARE
  c_leap constant bigint := 1::bigint << 32;
  c_below_priority constant bigint := (1::bigint << 42) - 1;
  c record;
BEGIN
  FOR c IN
    SELECT s.name::regclass AS sequence, (SELECT max(n) FROM unnest(s.sample) n) AS highest FROM (VALUES
      ('"outbox".position', ARRAY(
        SELECT position FROM "outbox".pending WHERE ordering_key IS NOT NULL ORDER BY stream, ordering_key LIMIT 1000)
        || ARRAY(SELECT position FROM "outbox".pending ORDER BY id DESC LIMIT 100)
        || ARRAY(SELECT position & c_below_priority FROM "outbox".nudge ORDER BY stream DESC, nudge.position DESC LIMIT 100)),
      (pg_get_serial_sequence('"outbox".event', 'position'),
        ARRAY(SELECT position FROM "outbox".event ORDER BY id DESC LIMIT 100)),
      (pg_get_serial_sequence('"outbox".workflow_signal', 'position'),
        ARRAY(SELECT position FROM "outbox".workflow_signal ORDER BY id DESC LIMIT 100)),
      (pg_get_serial_sequence('"outbox".attempt_error', 'number'),
        ARRAY(SELECT number FROM "outbox".attempt_error ORDER BY message_id DESC LIMIT 100)),
      (pg_get_serial_sequence('"outbox".cancel_request', 'number'),
        ARRAY(SELECT number FROM "outbox".cancel_request ORDER BY message_id DESC LIMIT 100))) s(name, sample)
  LOOP
    CONTINUE WHEN c.highest IS NULL OR c.highest <= pg_sequence_last_value(c.sequence);
    -- If two hosts start together, the second must not set the sequence back. So check again under a lock.
    PERFORM pg_advisory_xact_lock(hashtextextended('typeorm-outbox "outbox" counters', 0));
    IF c.highest > coalesce(pg_sequence_last_value(c.sequence), 0) THEN
      PERFORM setval(c.sequence, c.highest + c_leap);
    END IF;
  END LOOP;
END $$;

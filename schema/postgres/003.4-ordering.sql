-- Asks a worker to give these keys heads, each with the priority of its next message. Nudges are served by position, so
-- the priority goes into its upper bits.
CREATE OR REPLACE FUNCTION "outbox".nudge_keys(p_streams text[], p_keys text[]) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET jit = off AS $$
BEGIN
  INSERT INTO "outbox".nudge (position, stream, ordering_key)
  SELECT nextval('"outbox".position') - (least(greatest(coalesce((
      SELECT p.priority FROM "outbox".pending p WHERE p.stream = k.stream AND p.ordering_key = k.key
      ORDER BY p.parked, p.position LIMIT 1), 0), -1000000), 1000000)::bigint << 42),
    k.stream, k.key
  FROM unnest(p_streams, p_keys) k(stream, key);
END $$;

-- Advances keys, and nudges those that it cannot. Returns how many it dealt with. It tries only 200, because each
-- holds a slot in the server's shared lock table until the commit.
CREATE OR REPLACE FUNCTION "outbox".advance_keys(p_streams text[], p_keys text[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
  v_advanced integer := 0;
  k record;
BEGIN
  FOR k IN SELECT * FROM unnest(p_streams, p_keys) WITH ORDINALITY u(stream, key, n) LOOP
    IF (CASE WHEN k.n <= 200 THEN "outbox".advance_key(k.stream, k.key) ELSE false END) THEN
      v_advanced := v_advanced + 1;
    ELSE
      PERFORM "outbox".nudge_keys(ARRAY[k.stream], ARRAY[k.key]);
    END IF;
  END LOOP;
  RETURN v_advanced;
END $$;

-- Logical replication copies rows and no sequences, so after such a move new messages would sort before waiting ones.
-- This compares each sequence with a sample of the numbers that it gave, since the tables may be too large to read.
-- One that is behind leaps so far that it also passes the numbers outside the sample. It has its owner's rights,
-- since a worker may use the sequences and not set them.
CREATE OR REPLACE FUNCTION "outbox".raise_counters() RETURNS void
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
    -- Of two hosts that start together, the second must not set the sequence back.
    PERFORM pg_advisory_xact_lock(hashtextextended('typeorm-outbox "outbox" counters', 0));
    IF c.highest > coalesce(pg_sequence_last_value(c.sequence), 0) THEN
      PERFORM setval(c.sequence, c.highest + c_leap);
    END IF;
  END LOOP;
END $$;

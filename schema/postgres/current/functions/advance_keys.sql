-- Calls advance_key for each pair of a stream and an ordering key, and nudges the keys for which that fails. Returns
-- how many keys needed no nudge.
--
-- Only the first 200 keys are tried, and the rest are nudged, because each key holds a slot in the server's shared lock
-- table until the commit.
CREATE FUNCTION "outbox".advance_keys(p_streams text[], p_keys text[]) RETURNS integer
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

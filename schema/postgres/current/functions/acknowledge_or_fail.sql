-- Marks one claimed message as Succeeded, and raises an error if the claim was lost. A transactional handler's COMMIT
-- follows in the same round trip, so only an error can keep its writes from committing.
CREATE FUNCTION "outbox".acknowledge_or_fail(p_id uuid, p_token uuid) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET lock_timeout = '5s' AS $$
DECLARE
  m record;
BEGIN
  DELETE FROM "outbox".pending p WHERE p.id = p_id AND p.token = p_token
  RETURNING p.attempts, p.stream, p.type, p.ordering_key INTO m;
  IF NOT FOUND THEN
    RAISE 'The claim on message % was lost.', p_id USING ERRCODE = 'OB001';
  END IF;
  INSERT INTO "outbox".outcome (id, finished_at, attempts, state, stream, type)
  VALUES (p_id, "outbox".now(), m.attempts, 'Succeeded', m.stream, m.type);
  IF m.ordering_key IS NOT NULL THEN
    PERFORM "outbox".advance_keys(ARRAY[m.stream], ARRAY[m.ordering_key]);
  END IF;
END $$;

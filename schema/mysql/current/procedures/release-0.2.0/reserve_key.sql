-- Only processes of release 0.2.0 call this, during the deploy. They name no tenant, so a live key of any tenant counts
-- as taken. Otherwise they would repeat a message whose key a newer process has stored. They call it for enqueueMany
-- and publishMany.
CREATE PROCEDURE `outbox_reserve_key`(
  p_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_type varbinary(621), p_key varbinary(765), p_window_ms bigint,
  OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
BEGIN
  DECLARE v_bare_id, v_holder char(36) CHARACTER SET ascii COLLATE ascii_bin;
  DECLARE v_now datetime(6);
  CALL `outbox_digest_of`(CONCAT(p_type, X'0A', p_key), v_bare_id);
  SELECT c.now INTO v_now FROM `outbox_clock` c;
  CALL `outbox_reserve_row`(v_bare_id, p_id, v_now, p_window_ms, FALSE, o_id);
  IF o_id = p_id THEN
    SELECT REPLACE(MIN(k.message_id), '+', '-') INTO v_holder FROM `outbox_idempotency_key` k FORCE INDEX (PRIMARY)
    WHERE k.id BETWEEN LEFT(v_bare_id, 18) AND CONCAT(LEFT(v_bare_id, 18), '~') AND k.id <> v_bare_id AND k.expires_at > v_now;
    IF v_holder IS NOT NULL THEN
      DELETE FROM `outbox_idempotency_key` WHERE id = v_bare_id;
      SET o_id = v_holder;
    END IF;
  END IF;
END;;

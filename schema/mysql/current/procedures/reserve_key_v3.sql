CREATE PROCEDURE `outbox_reserve_key_v3`(
  p_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_type varbinary(621), p_key varbinary(765), p_window_ms bigint,
  p_tenant varbinary(765), OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
BEGIN
  DECLARE v_bare_id, v_key_id, v_opposite_id, v_holder, v_message char(36) CHARACTER SET ascii COLLATE ascii_bin;
  DECLARE v_now, v_expires_at datetime(6);
  DECLARE v_count int;
  CALL `outbox_digest_of`(CONCAT(p_type, X'0A', p_key), v_bare_id);
  CALL `outbox_scoped_id`(v_bare_id, p_tenant, v_key_id);
  SELECT c.now INTO v_now FROM `outbox_clock` c;
  CALL `outbox_reserve_row`(v_key_id, p_id, v_now, p_window_ms, TRUE, o_id);

  IF p_tenant IS NOT NULL AND o_id = p_id THEN
    CALL `outbox_opposite_id`(v_bare_id, v_key_id, v_opposite_id);
    INSERT INTO `outbox_idempotency_key` (id, message_id, expires_at) VALUES (v_opposite_id, p_id, v_now);
    -- If the message of a key of version 2 is gone, any tenant may be repeating it.
    SELECT MAX(k.message_id), MAX(k.expires_at), MAX(b.id) INTO v_holder, v_expires_at, v_message
    FROM `outbox_idempotency_key` k FORCE INDEX (PRIMARY) LEFT JOIN `outbox_body` b ON b.id = k.message_id
    WHERE k.id = v_bare_id AND k.message_id NOT LIKE '%+%' AND k.expires_at > v_now
      AND (b.id IS NULL OR b.tenant_id = p_tenant);
    DELETE FROM `outbox_idempotency_key` WHERE id = v_opposite_id;
    IF v_holder IS NOT NULL THEN
      UPDATE `outbox_idempotency_key` SET message_id = INSERT(v_holder, 9, 1, '+'), expires_at = v_expires_at
      WHERE id = v_key_id;
      SET o_id = v_holder;
    END IF;
    -- A caller that has locked the bare id may be waiting for ours, to move the key itself.
    IF v_message IS NOT NULL THEN
      SELECT COUNT(*) INTO v_count FROM `outbox_idempotency_key` k
      WHERE k.id = v_bare_id AND k.message_id = v_holder FOR UPDATE SKIP LOCKED;
      IF v_count > 0 THEN
        DELETE FROM `outbox_idempotency_key` WHERE id = v_bare_id;
      END IF;
    END IF;
  END IF;
END;;

-- Takes a tenant's idempotency key for the message p_id. Gives the id of the message that holds the key, which is p_id
-- if the key was free.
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

  -- The tenant's own id was free, but version 2 may have stored the key under the bare id. See ../README.md.
  IF p_tenant IS NOT NULL AND o_id = p_id THEN
    CALL `outbox_opposite_id`(v_bare_id, v_key_id, v_opposite_id);
    INSERT INTO `outbox_idempotency_key` (id, message_id, expires_at) VALUES (v_opposite_id, p_id, v_now);
    -- A key that version 2 stored has no tenant in its id, and belongs to the tenant of its message. If that message is
    -- gone, any caller may be repeating it, so it counts for every tenant.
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
    -- The key now stands under the tenant's id, so free the bare id. SKIP LOCKED avoids a deadlock: a caller that has
    -- locked the bare id may be waiting for the tenant's id, to move the key itself.
    IF v_message IS NOT NULL THEN
      SELECT COUNT(*) INTO v_count FROM `outbox_idempotency_key` k
      WHERE k.id = v_bare_id AND k.message_id = v_holder FOR UPDATE SKIP LOCKED;
      IF v_count > 0 THEN
        DELETE FROM `outbox_idempotency_key` WHERE id = v_bare_id;
      END IF;
    END IF;
  END IF;
END;;

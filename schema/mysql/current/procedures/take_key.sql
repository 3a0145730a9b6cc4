-- Takes a tenant's key for the message p_id. Gives the key's id, and the id of the message that waits under it, which
-- is p_id if none did. A key that version 2 stored is first moved to its tenant's id, as ../README.md explains.
CREATE PROCEDURE `outbox_take_key`(
  p_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_type varbinary(621), p_key varbinary(765), p_tenant varbinary(765),
  OUT o_key_id char(36) CHARACTER SET ascii COLLATE ascii_bin, OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
BEGIN
  DECLARE v_bare_id, v_moved_id, v_opposite_id, v_holder char(36) CHARACTER SET ascii COLLATE ascii_bin;
  DECLARE v_tenant varbinary(765);
  DECLARE v_count int;
  CALL `outbox_digest_of`(CONCAT(p_type, X'0A', p_key), v_bare_id);
  CALL `outbox_scoped_id`(v_bare_id, p_tenant, o_key_id);
  CALL `outbox_lock_key`(o_key_id, p_id, o_id);

  IF p_tenant IS NULL AND o_id <> p_id THEN
    -- The message under the bare id may be a tenant's, left by version 2. This is a locking read, since that message
    -- may be newer than the caller's snapshot.
    SELECT MAX(b.tenant_id) INTO v_tenant FROM `outbox_body` b WHERE b.id = o_id LOCK IN SHARE MODE;
    IF v_tenant IS NOT NULL THEN
      CALL `outbox_scoped_id`(v_bare_id, v_tenant, v_moved_id);
      CALL `outbox_lock_key`(v_moved_id, o_id, v_holder);
      -- If that tenant already has a newer message under this key, the newer message keeps the key and the old one
      -- loses it.
      UPDATE `outbox_pending` SET key_id = IF(v_holder = o_id, v_moved_id, NULL), `key` = IF(v_holder = o_id, `key`, NULL)
      WHERE id = o_id;
      UPDATE `outbox_waiting_key` SET message_id = p_id WHERE id = v_bare_id;
      SET o_id = p_id;
    END IF;
  ELSEIF p_tenant IS NOT NULL AND o_id = p_id THEN
    -- The tenant's own id was free, but version 2 may have left the tenant's message under the bare id.
    CALL `outbox_opposite_id`(v_bare_id, o_key_id, v_opposite_id);
    INSERT INTO `outbox_waiting_key` (id, message_id) VALUES (v_opposite_id, p_id);
    -- The bare id is locked only if it holds this tenant's message, so that tenants do not wait for each other.
    SELECT MAX(k.message_id) INTO v_holder FROM `outbox_waiting_key` k
    STRAIGHT_JOIN `outbox_body` b FORCE INDEX (PRIMARY) ON b.id = k.message_id
    WHERE k.id = v_bare_id AND b.tenant_id = p_tenant;
    DELETE FROM `outbox_waiting_key` WHERE id = v_opposite_id;
    IF v_holder IS NOT NULL THEN
      SELECT COUNT(*) INTO v_count FROM `outbox_waiting_key` k WHERE k.id = v_bare_id AND k.message_id = v_holder FOR UPDATE;
      IF v_count > 0 THEN
        DELETE FROM `outbox_waiting_key` WHERE id = v_bare_id;
        UPDATE `outbox_waiting_key` SET message_id = v_holder WHERE id = o_key_id;
        UPDATE `outbox_pending` SET key_id = o_key_id WHERE id = v_holder;
        CALL `outbox_lock_key`(o_key_id, p_id, o_id);
      END IF;
    END IF;
  END IF;
END;;

-- Takes one row of idempotency_key for the message p_id. Gives the id of the message that holds the row, which is p_id
-- if the row was free or had expired. p_is_scoped is false for a caller of release 0.2.0. ../README.md explains scoped
-- keys and the plus sign.
--
-- Repeated calls take a shared lock on the row, so they wait only if the first caller has yet to commit. A caller that
-- finds the key expired needs an exclusive lock, and two callers that each held a shared one would deadlock. So callers
-- pass through here one at a time, under a named lock. InnoDB cannot see who waits for a named lock, and so cannot
-- break a deadlock on it. A caller therefore goes on without that lock after a second.
CREATE PROCEDURE `outbox_reserve_row`(
  p_key_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_id char(36) CHARACTER SET ascii COLLATE ascii_bin,
  p_now datetime(6), p_window_ms bigint, p_is_scoped boolean, OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
BEGIN
  DECLARE v_lock_name char(56) CHARACTER SET ascii DEFAULT SHA2(CONCAT(HEX(DATABASE()), '`outbox_reserve_row`', p_key_id), 224);
  DECLARE v_until datetime(6) DEFAULT p_now + INTERVAL p_window_ms * 1000 MICROSECOND;
  DECLARE v_stored_id char(36) CHARACTER SET ascii COLLATE ascii_bin DEFAULT IF(p_is_scoped, INSERT(p_id, 9, 1, '+'), p_id);
  DECLARE v_expires_at datetime(6);
  DECLARE v_is_scoped boolean;
  DECLARE v_count int;
  DECLARE v_tenant varbinary(765);
  DECLARE v_moved_id char(36) CHARACTER SET ascii COLLATE ascii_bin;
  -- A node of a Galera cluster may have no named locks, and then answers with error 1235.
  DECLARE CONTINUE HANDLER FOR 1235 BEGIN END;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION
  BEGIN
    DECLARE CONTINUE HANDLER FOR 1235 BEGIN END;
    DO RELEASE_LOCK(v_lock_name);
    RESIGNAL;
  END;
  DO GET_LOCK(v_lock_name, 1);
  -- Both reads of schema_version keep a snapshot open during the insert. See rule 3 in ../README.md.
  SELECT COUNT(*) INTO v_count FROM `outbox_schema_version` v WHERE v.version = 2;
  INSERT IGNORE INTO `outbox_idempotency_key` (id, message_id, expires_at)
  SELECT p_key_id, v_stored_id, v_until FROM `outbox_schema_version` v WHERE v.version = 2;
  SELECT REPLACE(k.message_id, '+', '-'), k.expires_at, k.message_id LIKE '%+%' INTO o_id, v_expires_at, v_is_scoped
  FROM `outbox_idempotency_key` k WHERE k.id = p_key_id LOCK IN SHARE MODE;

  -- A caller with no tenant has met a key of version 2. That key belongs to the tenant of its message, and moves there.
  IF p_is_scoped AND NOT v_is_scoped AND v_expires_at > p_now THEN
    SELECT COUNT(*), MAX(b.tenant_id) INTO v_count, v_tenant FROM `outbox_idempotency_key` k
    LEFT JOIN `outbox_body` b ON b.id = k.message_id WHERE k.id = p_key_id AND k.message_id = o_id;
    -- The key is newer than the caller's snapshot, and so is its message. That row cannot have been purged, so a
    -- locking read finds it and locks no gap.
    IF v_count = 0 THEN
      SELECT MAX(b.tenant_id) INTO v_tenant FROM `outbox_body` b WHERE b.id = o_id LOCK IN SHARE MODE;
    END IF;
    IF v_tenant IS NOT NULL THEN
      CALL `outbox_scoped_id`(p_key_id, v_tenant, v_moved_id);
      SET o_id = INSERT(o_id, 9, 1, '+');
      INSERT INTO `outbox_idempotency_key` (id, message_id, expires_at) VALUES (v_moved_id, o_id, v_expires_at)
      ON DUPLICATE KEY UPDATE message_id = IF(expires_at <= p_now, o_id, message_id),
        expires_at = IF(expires_at <= p_now, v_expires_at, expires_at);
    END IF;
  END IF;
  IF v_expires_at <= p_now OR v_tenant IS NOT NULL THEN
    UPDATE `outbox_idempotency_key` SET message_id = v_stored_id, expires_at = v_until WHERE id = p_key_id;
    SET o_id = p_id;
  END IF;
  DO RELEASE_LOCK(v_lock_name);
END;;

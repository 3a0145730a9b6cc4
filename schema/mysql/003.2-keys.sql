-- A key matches within one tenant. With no tenant it is stored under its bare id, the digest of its type and its text.
-- Version 2 stored every key there, so such a key is moved to the id of its message's tenant when it is next met.
--
-- The rules at the top of 002.2-callers.sql hold here too. A tenant's caller has to read the bare id, which mostly has no row.
-- Under SERIALIZABLE, which a procedure cannot detect, even a plain read locks the gap where the row would be, and callers
-- with other keys would wait or deadlock. So the caller first takes its own id, and inserts a row on the other side of the
-- bare id for the time of the read. The gap between those two has room for no other key.
--
-- An idempotency key is scoped if it was stored under its tenant, or as having none. Such a row has a plus sign in place of
-- the first hyphen of its message_id. A new column would not do: after even an instant ALTER TABLE, MySQL refuses the table
-- to each transaction whose snapshot is older, with error 1412.
--
-- MariaDB replaces a procedure in one step, and skips the comments that begin with !80000. MySQL has to drop a procedure
-- first, and skips those that begin with M!.

-- The id of a tenant's key. It begins as the bare id does.
/*!80000 DROP PROCEDURE IF EXISTS `outbox_scoped_id` */ /*M! DO 0 */;;
CREATE /*M! OR REPLACE */ PROCEDURE `outbox_scoped_id`(
  p_bare_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_tenant varbinary(765),
  OUT o_key_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
IF p_tenant IS NULL THEN
  SET o_key_id = p_bare_id;
ELSE
  CALL `outbox_digest_of`(CONCAT(CAST(p_bare_id AS BINARY), X'0A', p_tenant), o_key_id);
  SET o_key_id = CONCAT(LEFT(p_bare_id, 18), RIGHT(o_key_id, 18));
END IF;;

-- An id of the same tenant and key that sorts on the other side of the bare id. Those have a hyphen where this has ! or ~.
/*!80000 DROP PROCEDURE IF EXISTS `outbox_opposite_id` */ /*M! DO 0 */;;
CREATE /*M! OR REPLACE */ PROCEDURE `outbox_opposite_id`(
  p_bare_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_key_id char(36) CHARACTER SET ascii COLLATE ascii_bin,
  OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
SET o_id = INSERT(p_key_id, 19, 1, IF(p_key_id < p_bare_id, '~', '!'));;

-- Locks a row of waiting_key and the message that waits under it. Gives that message's id, which is p_id if none waited.
/*!80000 DROP PROCEDURE IF EXISTS `outbox_lock_key` */ /*M! DO 0 */;;
CREATE /*M! OR REPLACE */ PROCEDURE `outbox_lock_key`(
  p_key_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_id char(36) CHARACTER SET ascii COLLATE ascii_bin,
  OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
BEGIN
  DECLARE v_count int;
  SELECT COUNT(*) INTO v_count FROM `outbox_schema_version` v WHERE v.version = 2;
  INSERT INTO `outbox_waiting_key` (id, message_id) SELECT p_key_id, p_id FROM `outbox_schema_version` v WHERE v.version = 2
  ON DUPLICATE KEY UPDATE id = id;
  SELECT k.message_id INTO o_id FROM `outbox_waiting_key` k WHERE k.id = p_key_id FOR UPDATE;
  IF o_id <> p_id THEN
    SELECT COUNT(*) INTO v_count FROM `outbox_pending` p WHERE p.id = o_id FOR UPDATE;
    -- Someone has deleted the message by hand. Its key must not swallow the later ones.
    IF v_count = 0 THEN
      UPDATE `outbox_waiting_key` SET message_id = p_id WHERE id = p_key_id;
      SET o_id = p_id;
    END IF;
  END IF;
END;;

-- Takes a tenant's key for a message. Gives the key's id, and the id of the message that waits, which is p_id if none did.
/*!80000 DROP PROCEDURE IF EXISTS `outbox_take_key` */ /*M! DO 0 */;;
CREATE /*M! OR REPLACE */ PROCEDURE `outbox_take_key`(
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
    -- The read locks, since the message may be newer than the caller's snapshot.
    SELECT MAX(b.tenant_id) INTO v_tenant FROM `outbox_body` b WHERE b.id = o_id LOCK IN SHARE MODE;
    IF v_tenant IS NOT NULL THEN
      CALL `outbox_scoped_id`(v_bare_id, v_tenant, v_moved_id);
      CALL `outbox_lock_key`(v_moved_id, o_id, v_holder);
      -- If the tenant has a newer message under this key, that message keeps the key.
      UPDATE `outbox_pending` SET key_id = IF(v_holder = o_id, v_moved_id, NULL), `key` = IF(v_holder = o_id, `key`, NULL)
      WHERE id = o_id;
      UPDATE `outbox_waiting_key` SET message_id = p_id WHERE id = v_bare_id;
      SET o_id = p_id;
    END IF;
  ELSEIF p_tenant IS NOT NULL AND o_id = p_id THEN
    CALL `outbox_opposite_id`(v_bare_id, o_key_id, v_opposite_id);
    INSERT INTO `outbox_waiting_key` (id, message_id) VALUES (v_opposite_id, p_id);
    -- The bare id is locked only if it holds this tenant's message, so tenants do not wait for each other.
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

-- Takes a row of idempotency_key for a message. Gives the id that holds the row, which is p_id if it was free.
--
-- Repeats share their lock, so they wait only for a first caller that has yet to commit. A caller that finds the key
-- expired needs the lock for itself, and two that each held a share would deadlock. So callers pass through here one at a
-- time, under a named lock. InnoDB cannot see who waits for that lock, so a caller goes on without it after a second.
/*!80000 DROP PROCEDURE IF EXISTS `outbox_reserve_row` */ /*M! DO 0 */;;
CREATE /*M! OR REPLACE */ PROCEDURE `outbox_reserve_row`(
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
  -- A node of a Galera cluster may have no named locks.
  DECLARE CONTINUE HANDLER FOR 1235 BEGIN END;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION
  BEGIN
    DECLARE CONTINUE HANDLER FOR 1235 BEGIN END;
    DO RELEASE_LOCK(v_lock_name);
    RESIGNAL;
  END;
  DO GET_LOCK(v_lock_name, 1);
  SELECT COUNT(*) INTO v_count FROM `outbox_schema_version` v WHERE v.version = 2;
  INSERT IGNORE INTO `outbox_idempotency_key` (id, message_id, expires_at)
  SELECT p_key_id, v_stored_id, v_until FROM `outbox_schema_version` v WHERE v.version = 2;
  SELECT REPLACE(k.message_id, '+', '-'), k.expires_at, k.message_id LIKE '%+%' INTO o_id, v_expires_at, v_is_scoped
  FROM `outbox_idempotency_key` k WHERE k.id = p_key_id LOCK IN SHARE MODE;

  -- A caller with no tenant has met a key of version 2, which belongs to the tenant of its message.
  IF p_is_scoped AND NOT v_is_scoped AND v_expires_at > p_now THEN
    SELECT COUNT(*), MAX(b.tenant_id) INTO v_count, v_tenant FROM `outbox_idempotency_key` k
    LEFT JOIN `outbox_body` b ON b.id = k.message_id WHERE k.id = p_key_id AND k.message_id = o_id;
    -- If the key is newer than the snapshot, so is its message, whose row therefore cannot have been purged.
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

-- Takes a tenant's idempotency key for a message. Gives the id that holds the key, which is p_id if it was free.
/*!80000 DROP PROCEDURE IF EXISTS `outbox_reserve_key_v3` */ /*M! DO 0 */;;
CREATE /*M! OR REPLACE */ PROCEDURE `outbox_reserve_key_v3`(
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

-- The procedure that hosts of version 2 call for many messages. They name no tenant, so it answers with a live key of any
-- tenant. Otherwise they would repeat a message whose key a host of version 3 has stored.
/*!80000 DROP PROCEDURE IF EXISTS `outbox_reserve_key` */ /*M! DO 0 */;;
CREATE /*M! OR REPLACE */ PROCEDURE `outbox_reserve_key`(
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

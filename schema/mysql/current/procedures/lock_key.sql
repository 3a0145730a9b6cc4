-- Locks a row of waiting_key, which it inserts if it is missing, and the message that waits under it. Gives that
-- message's id, which is p_id if no message waited.
CREATE PROCEDURE `outbox_lock_key`(
  p_key_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_id char(36) CHARACTER SET ascii COLLATE ascii_bin,
  OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
BEGIN
  DECLARE v_count int;
  -- Both reads of schema_version keep a snapshot open during the insert. See rule 3 in ../README.md.
  SELECT COUNT(*) INTO v_count FROM `outbox_schema_version` v WHERE v.version = 2;
  INSERT INTO `outbox_waiting_key` (id, message_id) SELECT p_key_id, p_id FROM `outbox_schema_version` v WHERE v.version = 2
  ON DUPLICATE KEY UPDATE id = id;
  SELECT k.message_id INTO o_id FROM `outbox_waiting_key` k WHERE k.id = p_key_id FOR UPDATE;
  IF o_id <> p_id THEN
    SELECT COUNT(*) INTO v_count FROM `outbox_pending` p WHERE p.id = o_id FOR UPDATE;
    -- Someone has deleted the waiting message by hand. Take its key over, or later messages would be merged into
    -- nothing.
    IF v_count = 0 THEN
      UPDATE `outbox_waiting_key` SET message_id = p_id WHERE id = p_key_id;
      SET o_id = p_id;
    END IF;
  END IF;
END;;

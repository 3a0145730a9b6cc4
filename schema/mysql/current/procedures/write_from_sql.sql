-- The step between send or publish and check_and_write. It exists so that MariaDB can have the other text below.
CREATE PROCEDURE `outbox_write_from_sql`(
  p_is_event boolean,
  p_type longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, p_payload longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  p_options longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
CALL `outbox_check_and_write`(p_is_event, p_type, p_payload, p_options, o_id);;

-- With innodb_snapshot_isolation, MariaDB rolls a transaction back if it locks a key that has changed since its snapshot.
-- So the setting is off during the call. A server that lacks the setting refuses this text, and keeps the procedure above.
-- Only MariaDB runs this statement. With innodb_snapshot_isolation, it rolls a transaction back if that locks a key
-- which has changed since its snapshot, so this text turns the setting off during the call. A MariaDB without the
-- setting refuses the text with error 1193, and keeps the procedure above.
/*!80000 DO 0 */ /*M! BEGIN NOT ATOMIC
  DECLARE CONTINUE HANDLER FOR 1193 BEGIN END;
  EXECUTE IMMEDIATE 'CREATE OR REPLACE PROCEDURE `outbox_write_from_sql`(
    p_is_event boolean,
    p_type longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, p_payload longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
    p_options longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
  ) SQL SECURITY INVOKER COMMENT ''typeorm-outbox''
  SET STATEMENT innodb_snapshot_isolation = OFF FOR
  CALL `outbox_check_and_write`(p_is_event, p_type, p_payload, p_options, o_id)';
END */;;

-- Publishes an event, in the caller's transaction if there is one. It takes the options of send, except for key and
-- on_conflict.
CREATE PROCEDURE `outbox_publish`(
  p_type longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, p_payload longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  p_options longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
CALL `outbox_write_from_sql`(TRUE, p_type, p_payload, p_options, o_id);;

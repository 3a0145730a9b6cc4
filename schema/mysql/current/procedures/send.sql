-- Enqueues a message or a job, in the caller's transaction if there is one. It returns no rows, so a trigger may call
-- it.
CREATE PROCEDURE `outbox_send`(
  p_type longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, p_payload longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  p_options longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
CALL `outbox_write_from_sql`(FALSE, p_type, p_payload, p_options, o_id);;

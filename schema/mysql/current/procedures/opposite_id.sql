CREATE PROCEDURE `outbox_opposite_id`(
  p_bare_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_key_id char(36) CHARACTER SET ascii COLLATE ascii_bin,
  OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
SET o_id = INSERT(p_key_id, 19, 1, IF(p_key_id < p_bare_id, '~', '!'));;

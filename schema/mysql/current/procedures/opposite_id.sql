-- Gives an id of the same tenant and key that sorts on the other side of the bare id from p_key_id. Real ids have a
-- hyphen where this has '!', which sorts before it, or '~', which sorts after it. ../README.md explains why it is
-- needed.
CREATE PROCEDURE `outbox_opposite_id`(
  p_bare_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_key_id char(36) CHARACTER SET ascii COLLATE ascii_bin,
  OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
SET o_id = INSERT(p_key_id, 19, 1, IF(p_key_id < p_bare_id, '~', '!'));;

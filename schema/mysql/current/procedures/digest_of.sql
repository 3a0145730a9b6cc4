-- Gives the first half of a text's SHA-256, in the form of a UUID.
CREATE PROCEDURE `outbox_digest_of`(
  p_text blob, OUT o_digest char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
SET o_digest = INSERT(INSERT(INSERT(INSERT(LEFT(SHA2(p_text, 256), 32), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-');;

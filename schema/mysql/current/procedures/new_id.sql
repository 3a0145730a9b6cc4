-- Gives a new UUIDv7. The twelve bits after its version hold the fraction of the millisecond, so that ids ascend with
-- the clock.
CREATE PROCEDURE `outbox_new_id`(
  OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
BEGIN
  -- UTC_TIMESTAMP stands still during the statement that fired a trigger, so add how far SYSDATE has moved on.
  DECLARE v_micros bigint DEFAULT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))
    + TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6));
  DECLARE v_time char(12) CHARACTER SET ascii DEFAULT LPAD(HEX(v_micros DIV 1000), 12, '0');
  DECLARE v_random char(64) CHARACTER SET ascii DEFAULT SHA2(CONCAT(UUID(), RAND()), 256);
  SET o_id = LOWER(CONCAT(LEFT(v_time, 8), '-', RIGHT(v_time, 4), '-7', LPAD(HEX(v_micros % 1000 * 4), 3, '0'),
    '-8', LEFT(v_random, 3), '-', RIGHT(v_random, 12)));
END;;

-- Fails a call of send or publish with p_problem, unless that is null. The server allows an error's text 128
-- characters.
CREATE PROCEDURE `outbox_refuse`(
  p_subject longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, p_problem longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
IF p_problem IS NOT NULL THEN
  SET p_problem = LEFT(CONCAT(p_subject, ': ', p_problem, '.'), 128);
  SIGNAL SQLSTATE '22023' SET MESSAGE_TEXT = p_problem;
END IF;;

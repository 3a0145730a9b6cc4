-- Refuses a bad text argument of send or publish. A name, unlike other text, is required and may hold no control
-- characters. Lengths count UTF-16 code units, as they do in JavaScript.
CREATE PROCEDURE `outbox_check_text`(
  p_subject longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, p_name varchar(30) CHARACTER SET ascii,
  p_value longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, p_limit int, p_is_name boolean
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
BEGIN
  DECLARE v_problem longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT CASE
    WHEN p_value IS NULL THEN IF(p_is_name, 'must not be NULL', NULL)
    WHEN LENGTH(p_value) = 0 THEN 'must not be empty'
    WHEN LENGTH(CONVERT(p_value USING utf16)) > p_limit * 2 THEN CONCAT('is longer than the limit of ', p_limit, ' characters')
    WHEN p_is_name AND p_value REGEXP '^ | $|[\\x{00}-\\x{1F}\\x{7F}]' THEN 'must have no control characters and no space at either end'
  END;
  CALL `outbox_refuse`(p_subject, CONCAT(p_name, ' ', v_problem));
END;;

-- Moves one option out of the JSON object p_options into p_value, and checks it. If the option is absent, p_value keeps
-- its default. The option is text of at most p_limit characters, or a whole number if p_limit is null.
CREATE PROCEDURE `outbox_take_option`(
  p_subject longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, INOUT p_options longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  p_name varchar(30) CHARACTER SET ascii, p_limit int, INOUT p_value longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
BEGIN
  DECLARE v_path varchar(32) CHARACTER SET utf8mb4 DEFAULT CONCAT('$.', p_name);
  DECLARE v_json longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT JSON_EXTRACT(p_options, v_path);
  IF v_json IS NOT NULL THEN
    SET p_value = IF(v_json = 'null', NULL, JSON_UNQUOTE(v_json)), p_options = JSON_REMOVE(p_options, v_path);
    IF LEFT(v_json, 1) IN ('{', '[') THEN
      CALL `outbox_refuse`(p_subject, CONCAT(p_name, ' must not be an object or an array'));
    ELSEIF p_limit IS NOT NULL THEN
      CALL `outbox_check_text`(p_subject, p_name, p_value, p_limit, FALSE);
    ELSEIF p_value NOT REGEXP '^-?[0-9]{1,18}$' THEN
      CALL `outbox_refuse`(p_subject, CONCAT(p_name, ' must be a whole number'));
    END IF;
  END IF;
END;;

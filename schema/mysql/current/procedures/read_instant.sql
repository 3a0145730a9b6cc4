-- Reads ISO 8601 text as an instant in UTC, or gives NULL if the text is invalid. Text with no offset is taken as UTC.
CREATE PROCEDURE `outbox_read_instant`(
  p_text longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, OUT o_instant datetime(6)
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
BEGIN
  DECLARE v_minutes int DEFAULT 0;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION, SQLWARNING SET o_instant = NULL;
  IF p_text REGEXP '^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]{1,6})?(Z|[+-][0-9]{2}:[0-9]{2})?$' THEN
    IF p_text REGEXP '[+-][0-9]{2}:[0-9]{2}$' THEN
      SET v_minutes = TIME_TO_SEC(REPLACE(RIGHT(p_text, 6), '+', '0')) DIV 60, p_text = LEFT(p_text, LENGTH(p_text) - 6);
    END IF;
    SET o_instant = CAST(REPLACE(REPLACE(p_text, 'T', ' '), 'Z', '') AS datetime(6)) - INTERVAL v_minutes MINUTE;
  END IF;
END;;

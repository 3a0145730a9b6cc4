-- Writes a stored event's message for one subscription, unless the event has been deleted.
CREATE PROCEDURE `outbox_deliver`(
  p_event char(36) CHARACTER SET ascii COLLATE ascii_bin, p_type varbinary(621), p_name varbinary(621),
  p_stream varbinary(300), p_priority int
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
BEGIN
  DECLARE v_id char(36) CHARACTER SET ascii COLLATE ascii_bin;
  DECLARE v_created_at, v_due datetime(6);
  DECLARE v_length int;
  DECLARE v_entity, v_user, v_tenant, v_correlation, v_key varbinary(1024);
  DECLARE v_payload, v_metadata, v_extras longblob;
  SELECT b.created_at, b.scheduled_at, COALESCE(p_priority, b.priority), b.content_length,
    b.entity_id, b.user_id, b.tenant_id, b.correlation_id, b.ordering_key, b.payload, b.metadata, b.extras
  INTO v_created_at, v_due, p_priority, v_length,
    v_entity, v_user, v_tenant, v_correlation, v_key, v_payload, v_metadata, v_extras
  FROM `outbox_body` b WHERE b.id = p_event;
  IF v_created_at IS NOT NULL THEN
    -- The subscriber's name goes in front of the ordering key, so that one subscriber never waits for another. If that
    -- would be longer than 255 characters, the key's digest stands for it.
    IF CHAR_LENGTH(CONVERT(CONCAT(p_name, v_key) USING utf8mb4)) >= 255 THEN
      CALL `outbox_digest_of`(v_key, v_id);
      SET v_key = v_id;
    END IF;
    CALL `outbox_new_id`(v_id);
    -- The 50 is the length that eventId adds to the extras.
    CALL `outbox_enqueue_v3`(v_id, p_type, p_stream, p_priority, 0, v_due, v_length + 50, v_payload, v_metadata,
      CONCAT('{"eventId":"', p_event, '"', COALESCE(CONCAT(',', SUBSTRING(v_extras, 2)), '}')), NULL,
      v_entity, v_user, v_tenant, v_correlation, CONCAT(p_name, '/', v_key), NULL, FALSE, NULL, v_created_at, v_id);
  END IF;
END;;

-- Writes one message, unless a message of the same type, tenant and key is waiting. o_id is then that message's id, and
-- otherwise p_id. If p_now is null, the clock is read.
CREATE PROCEDURE `outbox_enqueue_v3`(
  p_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_type varbinary(621), p_stream varbinary(300),
  p_priority int, p_delay_ms bigint, p_instant datetime(6), p_length int,
  p_payload longblob, p_metadata blob, p_extras longblob, p_retry blob,
  p_entity varbinary(765), p_user varbinary(765), p_tenant varbinary(765), p_correlation varbinary(765),
  p_ordering_key varbinary(1024), p_key varbinary(765), p_replace boolean,
  p_group char(36) CHARACTER SET ascii COLLATE ascii_bin, p_now datetime(6),
  OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
work: BEGIN
  DECLARE v_due datetime(6);
  DECLARE v_key_id char(36) CHARACTER SET ascii COLLATE ascii_bin;
  DECLARE v_old_extras, v_new_extras longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;
  DECLARE v_keeps_group boolean DEFAULT FALSE;
  DECLARE v_position, v_insert_id bigint unsigned;
  IF p_now IS NULL THEN
    SELECT c.now INTO p_now FROM `outbox_clock` c;
  END IF;
  SET o_id = p_id, v_due = COALESCE(p_instant, p_now + INTERVAL p_delay_ms * 1000 MICROSECOND);

  IF p_key IS NOT NULL THEN
    -- Even 'ignore' locks the key, because that lock keeps the waiting message from running before the caller commits.
    CALL `outbox_take_key`(p_id, p_type, p_key, p_tenant, v_key_id, o_id);
    IF o_id <> p_id THEN
      IF p_replace THEN
        SELECT CONVERT(MAX(b.extras) USING utf8mb4) INTO v_old_extras FROM `outbox_body` b WHERE b.id = o_id FOR UPDATE;
        SET v_old_extras = COALESCE(v_old_extras, '{}'), v_new_extras = COALESCE(CONVERT(p_extras USING utf8mb4), '{}');
        -- A throttled message keeps its group_id if its group stays the same. The server cannot read all JSON, but
        -- clearing group_id without need does no harm, since a worker sets it again.
        IF JSON_VALID(v_old_extras) AND JSON_VALID(v_new_extras) THEN
          SET v_keeps_group = CAST(JSON_UNQUOTE(JSON_EXTRACT(v_old_extras, '$.group')) AS BINARY)
            <=> CAST(JSON_UNQUOTE(JSON_EXTRACT(v_new_extras, '$.group')) AS BINARY);
        END IF;
        -- A due message keeps its earlier due time. Otherwise a key that is replaced all the time would never run.
        UPDATE `outbox_pending` SET group_id = IF(v_keeps_group, group_id, NULL),
          available_at = IF(p_instant IS NULL AND p_delay_ms = 0, LEAST(available_at, v_due), v_due)
        WHERE id = o_id;
        UPDATE `outbox_body` SET payload = p_payload, scheduled_at = v_due, content_length = p_length,
          entity_id = p_entity, user_id = p_user, correlation_id = p_correlation, metadata = p_metadata, extras = p_extras
        WHERE id = o_id;
      END IF;
      LEAVE work;
    END IF;
  END IF;

  INSERT INTO `outbox_body` (id, created_at, scheduled_at, priority, content_length, type, stream,
    entity_id, user_id, tenant_id, correlation_id, `key`, ordering_key, retry, payload, metadata, extras)
  VALUES (p_id, p_now, v_due, p_priority, p_length, p_type, p_stream,
    p_entity, p_user, p_tenant, p_correlation, p_key, p_ordering_key, p_retry, p_payload, p_metadata, p_extras);
  -- A message with an ordering key starts parked, and a nudge asks a worker to unpark the key's first message. The
  -- nudge's AUTO_INCREMENT also gives the message its position. The caller's LAST_INSERT_ID() is put back afterwards.
  IF p_ordering_key IS NOT NULL THEN
    SET v_insert_id = LAST_INSERT_ID();
    INSERT INTO `outbox_nudge` (urgency, stream, ordering_key) VALUES (-p_priority, p_stream, p_ordering_key);
    SET v_position = LAST_INSERT_ID() * 1024;
    DO LAST_INSERT_ID(v_insert_id);
  END IF;
  INSERT INTO `outbox_pending` (id, available_at, priority, stream, type, `key`, key_id, ordering_key, parked, position, group_id)
  VALUES (p_id, v_due, p_priority, p_stream, p_type, p_key, v_key_id, p_ordering_key, p_ordering_key IS NOT NULL, v_position, p_group);
END;;

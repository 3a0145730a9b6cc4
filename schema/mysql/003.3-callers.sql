-- These take the place of enqueue and write_message, which hosts of version 2 go on calling. They have new names, since
-- MySQL cannot replace a procedure without a moment in which it is missing.

-- Writes a message, unless one of its type, tenant and key waits. Gives the id of the one that does.
/*!80000 DROP PROCEDURE IF EXISTS `outbox_enqueue_v3` */ /*M! DO 0 */;;
CREATE /*M! OR REPLACE */ PROCEDURE `outbox_enqueue_v3`(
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
    -- Even 'ignore' locks the key, which keeps the waiting message from running before the caller commits.
    CALL `outbox_take_key`(p_id, p_type, p_key, p_tenant, v_key_id, o_id);
    IF o_id <> p_id THEN
      IF p_replace THEN
        SELECT CONVERT(MAX(b.extras) USING utf8mb4) INTO v_old_extras FROM `outbox_body` b WHERE b.id = o_id FOR UPDATE;
        SET v_old_extras = COALESCE(v_old_extras, '{}'), v_new_extras = COALESCE(CONVERT(p_extras USING utf8mb4), '{}');
        -- The server cannot read all JSON. A message that leaves its group without need is only filed there again.
        IF JSON_VALID(v_old_extras) AND JSON_VALID(v_new_extras) THEN
          SET v_keeps_group = CAST(JSON_UNQUOTE(JSON_EXTRACT(v_old_extras, '$.group')) AS BINARY)
            <=> CAST(JSON_UNQUOTE(JSON_EXTRACT(v_new_extras, '$.group')) AS BINARY);
        END IF;
        -- A due message keeps its place in line, or a key that is replaced all the time would never reach the front.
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
  -- An ordered message starts parked, and a worker finds the key by its nudge. LAST_INSERT_ID() stays the caller's.
  IF p_ordering_key IS NOT NULL THEN
    SET v_insert_id = LAST_INSERT_ID();
    INSERT INTO `outbox_nudge` (urgency, stream, ordering_key) VALUES (-p_priority, p_stream, p_ordering_key);
    SET v_position = LAST_INSERT_ID() * 1024;
    DO LAST_INSERT_ID(v_insert_id);
  END IF;
  INSERT INTO `outbox_pending` (id, available_at, priority, stream, type, `key`, key_id, ordering_key, parked, position, group_id)
  VALUES (p_id, v_due, p_priority, p_stream, p_type, p_key, v_key_id, p_ordering_key, p_ordering_key IS NOT NULL, v_position, p_group);
END;;

-- Writes one message or event that has been checked, unless its idempotency key is taken. Gives the id that stands for
-- it, and the streams that got a delivery, one on each line.
/*!80000 DROP PROCEDURE IF EXISTS `outbox_write_v3` */ /*M! DO 0 */;;
CREATE /*M! OR REPLACE */ PROCEDURE `outbox_write_v3`(
  p_is_event boolean, p_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_type varbinary(621), p_stream varbinary(300),
  p_priority int, p_delay_ms bigint, p_instant datetime(6), p_length int,
  p_payload longblob, p_metadata blob, p_extras longblob, p_retry blob,
  p_entity varbinary(765), p_user varbinary(765), p_tenant varbinary(765), p_correlation varbinary(765),
  p_ordering_key varbinary(1024), p_key varbinary(765), p_replace boolean,
  p_group char(36) CHARACTER SET ascii COLLATE ascii_bin, p_idempotency_key varbinary(765), p_window_ms bigint,
  OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin, OUT o_streams mediumblob
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
work: BEGIN
  DECLARE v_now datetime(6);
  DECLARE v_type, v_name, v_stream varbinary(621);
  DECLARE v_priority, v_count int DEFAULT 0;
  DECLARE v_names mediumblob DEFAULT '/';
  DECLARE v_insert_id bigint unsigned DEFAULT LAST_INSERT_ID();
  DECLARE v_subscriptions CURSOR FOR
    SELECT s.type, s.name, s.stream, s.priority FROM `outbox_subscription` s WHERE s.event = p_type;
  SET o_id = p_id;
  IF p_idempotency_key IS NOT NULL THEN
    CALL `outbox_reserve_key_v3`(p_id, p_type, p_idempotency_key, p_window_ms, p_tenant, o_id);
    IF o_id <> p_id THEN
      LEAVE work;
    END IF;
  END IF;
  IF NOT p_is_event THEN
    CALL `outbox_enqueue_v3`(p_id, p_type, p_stream, p_priority, p_delay_ms, p_instant, p_length, p_payload, p_metadata,
      p_extras, p_retry, p_entity, p_user, p_tenant, p_correlation, p_ordering_key, p_key, p_replace, p_group, NULL, o_id);
    SET o_streams = p_stream;
    LEAVE work;
  END IF;

  SELECT c.now INTO v_now FROM `outbox_clock` c;
  INSERT INTO `outbox_body` (id, created_at, scheduled_at, priority, content_length, type, stream,
    entity_id, user_id, tenant_id, correlation_id, ordering_key, payload, metadata, extras)
  VALUES (p_id, v_now, COALESCE(p_instant, v_now + INTERVAL p_delay_ms * 1000 MICROSECOND), p_priority, p_length, p_type, p_stream,
    p_entity, p_user, p_tenant, p_correlation, p_ordering_key, p_payload, p_metadata, p_extras);
  INSERT INTO `outbox_outcome` (id, finished_at, attempts, state, stream, type)
  VALUES (p_id, v_now, 0, 'Succeeded', p_stream, p_type);
  OPEN v_subscriptions;
  BEGIN
    DECLARE EXIT HANDLER FOR NOT FOUND CLOSE v_subscriptions;
    LOOP
      FETCH v_subscriptions INTO v_type, v_name, v_stream, v_priority;
      CALL `outbox_deliver`(p_id, v_type, v_name, v_stream, v_priority);
      SET v_count = v_count + 1, v_names = CONCAT(v_names, v_name, '/'), o_streams = CONCAT_WS(X'0A', o_streams, v_stream);
    END LOOP;
  END;
  INSERT INTO `outbox_event` (id, published_at, deliveries, type, stream, delivered_to)
  VALUES (p_id, v_now, v_count, p_type, p_stream, v_names);
  DO LAST_INSERT_ID(v_insert_id);
END;;

-- The procedure that hosts of version 2 call for one message or event. It knows the tenant, so it takes the same row of
-- idempotency_key as a host of version 3 does, and a repeat waits for a first caller of either version.
/*!80000 DROP PROCEDURE IF EXISTS `outbox_write_message` */ /*M! DO 0 */;;
CREATE /*M! OR REPLACE */ PROCEDURE `outbox_write_message`(
  p_is_event boolean, p_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_type varbinary(621), p_stream varbinary(300),
  p_priority int, p_delay_ms bigint, p_instant datetime(6), p_length int,
  p_payload longblob, p_metadata blob, p_extras longblob, p_retry blob,
  p_entity varbinary(765), p_user varbinary(765), p_tenant varbinary(765), p_correlation varbinary(765),
  p_ordering_key varbinary(1024), p_key varbinary(765), p_replace boolean,
  p_group char(36) CHARACTER SET ascii COLLATE ascii_bin, p_idempotency_key varbinary(765), p_window_ms bigint,
  OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin, OUT o_streams mediumblob
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
CALL `outbox_write_v3`(p_is_event, p_id, p_type, p_stream, p_priority, p_delay_ms, p_instant, p_length, p_payload, p_metadata,
  p_extras, p_retry, p_entity, p_user, p_tenant, p_correlation, p_ordering_key, p_key, p_replace, p_group, p_idempotency_key,
  p_window_ms, o_id, o_streams);;

-- Writes one message or event that has been checked, unless its idempotency key is taken. Both the SQL interface and
-- the library call this.
--
-- o_id is the id that stands for the message: its own, that of the idempotency key's holder, or that of the waiting
-- message into which it was merged. o_streams has the streams that got a message, one on each line.
CREATE PROCEDURE `outbox_write_v3`(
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

  -- An event is stored as a message that has already succeeded, and each subscription gets a message of its own.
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

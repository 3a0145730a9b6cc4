-- The body of send and publish. It checks their arguments, and writes the message or event whole or not at all. The
-- checks mirror those of enqueue() in TypeScript.
CREATE PROCEDURE `outbox_check_and_write`(
  p_is_event boolean,
  p_type longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, p_payload longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin,
  p_options longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, OUT o_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
BEGIN
  DECLARE c_longest bigint DEFAULT 3155760000000;
  DECLARE v_subject longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin
    DEFAULT CONCAT('Cannot ', IF(p_is_event, 'publish', 'send'), ' ', QUOTE(LEFT(p_type, 40)));
  DECLARE v_stream longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT 'default';
  DECLARE v_priority longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT '0';
  DECLARE v_max_bytes longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin DEFAULT '1048576';
  DECLARE v_entity, v_user, v_tenant, v_correlation, v_key, v_ordering_key, v_idempotency_key, v_group, v_on_conflict,
    v_delay, v_window, v_available_at, v_metadata, v_extras, v_problem longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;
  DECLARE v_instant datetime(6);
  DECLARE v_streams mediumblob;
  DECLARE v_subscriptions int DEFAULT 0;
  DECLARE v_is_alone boolean DEFAULT FALSE;

  CALL `outbox_check_text`(v_subject, 'type', p_type, 200, TRUE);
  IF p_options IS NOT NULL THEN
    IF NOT JSON_VALID(p_options) OR p_options NOT REGEXP '^[[:space:]]*[{]' THEN
      CALL `outbox_refuse`(v_subject, 'options must be a JSON object, or NULL');
    END IF;
    SET v_metadata = NULLIF(CONCAT(JSON_EXTRACT(p_options, '$.metadata')), 'null'), p_options = JSON_REMOVE(p_options, '$.metadata');
    CALL `outbox_take_option`(v_subject, p_options, 'stream', 100, v_stream);
    CALL `outbox_check_text`(v_subject, 'stream', v_stream, 100, TRUE);
    CALL `outbox_take_option`(v_subject, p_options, 'entity_id', 255, v_entity);
    CALL `outbox_take_option`(v_subject, p_options, 'user_id', 255, v_user);
    CALL `outbox_take_option`(v_subject, p_options, 'tenant_id', 255, v_tenant);
    CALL `outbox_take_option`(v_subject, p_options, 'correlation_id', 255, v_correlation);
    CALL `outbox_take_option`(v_subject, p_options, 'key', 255, v_key);
    CALL `outbox_take_option`(v_subject, p_options, 'ordering_key', 255, v_ordering_key);
    CALL `outbox_take_option`(v_subject, p_options, 'idempotency_key', 255, v_idempotency_key);
    CALL `outbox_take_option`(v_subject, p_options, 'group_key', 255, v_group);
    CALL `outbox_take_option`(v_subject, p_options, 'on_conflict', 255, v_on_conflict);
    CALL `outbox_take_option`(v_subject, p_options, 'available_at', 255, v_available_at);
    CALL `outbox_take_option`(v_subject, p_options, 'priority', NULL, v_priority);
    CALL `outbox_take_option`(v_subject, p_options, 'delay_ms', NULL, v_delay);
    CALL `outbox_take_option`(v_subject, p_options, 'idempotency_window_ms', NULL, v_window);
    CALL `outbox_take_option`(v_subject, p_options, 'max_payload_bytes', NULL, v_max_bytes);
    CALL `outbox_refuse`(v_subject, CONCAT('there is no option ', JSON_EXTRACT(JSON_KEYS(p_options), '$[0]')));
    CALL `outbox_read_instant`(v_available_at, v_instant);
  END IF;
  IF NOT p_is_event THEN
    SELECT COUNT(*) INTO v_subscriptions FROM `outbox_subscription` s
    WHERE s.event = CAST(p_type AS BINARY) OR s.type = CAST(p_type AS BINARY);
  END IF;
  SET v_problem = CASE
    WHEN RIGHT(p_type, 7) = ':failed' THEN 'type must not end in '':failed'', which marks a MessageFailed'
    WHEN p_is_event AND LOCATE('/', p_type) > 0 THEN 'type must not hold ''/'', which separates an event from its subscriber'
    WHEN p_payload IS NULL THEN 'payload must not be NULL'
    WHEN (v_max_bytes + 0 BETWEEN 1 AND 67108864) IS NOT TRUE THEN 'max_payload_bytes must be from 1 to 67108864'
    WHEN LENGTH(p_payload) > v_max_bytes + 0 THEN CONCAT('payload is larger than max_payload_bytes, which is ', v_max_bytes)
    WHEN LEFT(v_metadata, 1) <> '{' THEN 'metadata must be a JSON object'
    WHEN LENGTH(v_metadata) > 8192 THEN 'metadata is larger than the limit of 8192 bytes'
    WHEN v_priority IS NULL THEN 'priority must not be NULL'
    WHEN ABS(v_priority) > 2147483647 THEN 'priority must be from -2147483647 to 2147483647'
    WHEN v_delay + 0 NOT BETWEEN 0 AND c_longest THEN 'delay_ms must be from 0 to 100 years'
    WHEN v_available_at IS NOT NULL AND v_instant IS NULL THEN 'available_at must be like 2030-01-31T12:00:00Z'
    WHEN v_delay IS NOT NULL AND v_instant IS NOT NULL THEN 'give delay_ms or available_at, not both'
    WHEN v_on_conflict NOT IN ('ignore', 'replace') THEN 'on_conflict must be ''ignore'' or ''replace'''
    WHEN v_on_conflict IS NOT NULL AND v_key IS NULL THEN 'on_conflict needs a key'
    WHEN p_is_event AND v_key IS NOT NULL THEN 'an event takes no key'
    WHEN v_key IS NOT NULL AND v_ordering_key IS NOT NULL THEN 'give key or ordering_key, not both'
    WHEN v_key IS NOT NULL AND v_idempotency_key IS NOT NULL THEN 'give key or idempotency_key, not both'
    WHEN v_window + 0 NOT BETWEEN 1 AND c_longest THEN 'idempotency_window_ms must be longer than 0, and at most 100 years'
    WHEN v_window IS NOT NULL AND v_idempotency_key IS NULL THEN 'idempotency_window_ms needs an idempotency_key'
    WHEN v_subscriptions > 0 THEN 'type names an event or a subscription. Call publish for the event'
    WHEN NOT JSON_VALID(p_payload) THEN 'payload is not JSON'
  END;
  CALL `outbox_refuse`(v_subject, v_problem);

  IF v_group IS NOT NULL THEN
    SET v_extras = CONCAT('{"group":', JSON_QUOTE(v_group), '}');
  END IF;
  CALL `outbox_new_id`(o_id);
  -- Each statement of a procedure commits or fails by itself, so the write needs a savepoint or a transaction of its
  -- own. Outside a transaction or a trigger a savepoint does not last, so error 1305 from its release shows which is
  -- needed.
  BEGIN
    DECLARE CONTINUE HANDLER FOR 1305 SET v_is_alone = TRUE;
    SAVEPOINT typeorm_outbox;
    RELEASE SAVEPOINT typeorm_outbox;
  END;
  IF v_is_alone THEN
    CALL `outbox_transact`('begin');
  ELSE
    SAVEPOINT typeorm_outbox;
  END IF;
  BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION
    BEGIN
      -- A deadlock has rolled back the whole transaction, so the savepoint may be gone.
      DECLARE CONTINUE HANDLER FOR 1305 BEGIN END;
      IF v_is_alone THEN
        CALL `outbox_transact`('rollback');
      ELSE
        ROLLBACK TO SAVEPOINT typeorm_outbox;
      END IF;
      RESIGNAL;
    END;
    CALL `outbox_write_v3`(p_is_event, o_id, p_type, v_stream, v_priority, COALESCE(v_delay, 0), v_instant,
      CHAR_LENGTH(p_payload) + COALESCE(CHAR_LENGTH(v_metadata), 0) + COALESCE(CHAR_LENGTH(v_extras), 0),
      p_payload, v_metadata, v_extras, NULL, v_entity, v_user, v_tenant, v_correlation, v_ordering_key, v_key,
      v_on_conflict <=> 'replace', NULL, v_idempotency_key, COALESCE(v_window, 604800000), o_id, v_streams);
  END;
  IF v_is_alone THEN
    CALL `outbox_transact`('commit');
  END IF;
END;;

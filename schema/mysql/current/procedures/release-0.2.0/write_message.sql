-- Only processes of release 0.2.0 call this, during the deploy, for a single message or event. They name its tenant, so
-- this takes the same row of idempotency_key as a newer process does, and a repeat waits for a first caller of either
-- release.
CREATE PROCEDURE `outbox_write_message`(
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

-- Gives the id under which a tenant's key is stored, from the key's bare id. Its first half is that of the bare id, so
-- the ids of one key for all tenants form one range. ../README.md explains these ids.
CREATE PROCEDURE `outbox_scoped_id`(
  p_bare_id char(36) CHARACTER SET ascii COLLATE ascii_bin, p_tenant varbinary(765),
  OUT o_key_id char(36) CHARACTER SET ascii COLLATE ascii_bin
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
IF p_tenant IS NULL THEN
  SET o_key_id = p_bare_id;
ELSE
  CALL `outbox_digest_of`(CONCAT(CAST(p_bare_id AS BINARY), X'0A', p_tenant), o_key_id);
  SET o_key_id = CONCAT(LEFT(p_bare_id, 18), RIGHT(o_key_id, 18));
END IF;;

-- The ordered deliveries that were written after those of later events, and so stand too far back among the messages of
-- their ordering key. A row is removed some time after its delivery has finished.
CREATE TABLE IF NOT EXISTS `outbox_late_delivery` (
  id char(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  ordering_key varbinary(1024) NOT NULL,
  PRIMARY KEY (id),
  KEY late_delivery_of_key (ordering_key)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC COMMENT 'typeorm-outbox';;

-- A SERIALIZABLE publisher locks the subscriptions that it reads, and the gaps between them, until it commits. A new
-- subscription waits in this table meanwhile. Publishers never read this table, and workers deliver to the
-- subscriptions that it holds.
CREATE TABLE IF NOT EXISTS `outbox_new_subscriber` (
  type varbinary(621) NOT NULL,
  event varbinary(621) NOT NULL,
  name varbinary(621) NOT NULL,
  stream varbinary(300) NOT NULL,
  priority int,
  PRIMARY KEY (type)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC COMMENT 'typeorm-outbox';;

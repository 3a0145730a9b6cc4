INSERT INTO `outbox_schema_version` (version) VALUES (3) ON DUPLICATE KEY UPDATE version = version;;

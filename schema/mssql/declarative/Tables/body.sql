-- What a message says. Ids are text because uniqueidentifier sorts by its last bytes, which would scatter UUIDv7.
-- A type has room for a name of 200 characters and ':failed'.
CREATE TABLE [outbox].[body] (
  id char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  created_at datetime2(6) NOT NULL,
  scheduled_at datetime2(6) NOT NULL,
  priority int NOT NULL,
  content_length int NOT NULL,
  type nvarchar(207) COLLATE Latin1_General_100_BIN2 NOT NULL,
  stream nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
  entity_id nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  user_id nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  tenant_id nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  correlation_id nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  [key] nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  ordering_key nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  retry nvarchar(max) NULL,
  payload nvarchar(max) NULL,
  metadata nvarchar(max) NULL,
  extras nvarchar(max) NULL,
  CONSTRAINT body_pk PRIMARY KEY (id)
);
GO
ALTER TABLE [outbox].[body] SET (LOCK_ESCALATION = DISABLE);
GO
CREATE INDEX body_entity ON [outbox].[body] (entity_id, id) WHERE entity_id IS NOT NULL;
GO
CREATE INDEX body_tenant ON [outbox].[body] (tenant_id, id) WHERE tenant_id IS NOT NULL;
GO
CREATE INDEX body_correlation ON [outbox].[body] (correlation_id, id) WHERE correlation_id IS NOT NULL;
GO

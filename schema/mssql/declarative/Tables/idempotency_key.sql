-- The id is what key_id gives for a type, a key and a tenant.
CREATE TABLE [outbox].[idempotency_key] (
  id char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  message_id char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  expires_at datetime2(6) NOT NULL,
  -- Null where version 2 stored the key: its id then says nothing of the tenant.
  is_scoped bit NULL,
  CONSTRAINT idempotency_key_pk PRIMARY KEY (id) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO
ALTER TABLE [outbox].[idempotency_key] SET (LOCK_ESCALATION = DISABLE);
GO
CREATE INDEX idempotency_key_expiry ON [outbox].[idempotency_key] (expires_at) WITH (ALLOW_PAGE_LOCKS = OFF);
GO

-- Version 3 matches a key only within its tenant. This column is null where version 2 stored the key, whose id then
-- says nothing of the tenant.
IF COL_LENGTH(N'[outbox].[idempotency_key]', N'is_scoped') IS NULL
ALTER TABLE [outbox].[idempotency_key] ADD is_scoped bit NULL;
GO

-- A claim serves a limited number of nudges, so the nudges for urgent messages must come first.
IF COL_LENGTH(N'[outbox].[nudge]', N'priority') IS NULL
ALTER TABLE [outbox].[nudge] ADD priority int NOT NULL CONSTRAINT nudge_priority DEFAULT 0;
GO
-- LIKE, because Babelfish for PostgreSQL adds a suffix to the name of an index.
IF NOT EXISTS (SELECT 1 FROM sys.indexes WHERE object_id = OBJECT_ID(N'[outbox].[nudge]') AND name LIKE N'nudge_urgent%')
CREATE INDEX nudge_urgent ON [outbox].[nudge] (stream, priority DESC, position) INCLUDE (ordering_key)
  WITH (ALLOW_PAGE_LOCKS = OFF);
GO

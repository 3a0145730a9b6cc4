CREATE TABLE [outbox].[outcome] (
  id char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  finished_at datetime2(6) NOT NULL,
  attempts int NOT NULL,
  state nvarchar(10) COLLATE Latin1_General_100_BIN2 NOT NULL,
  stream nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
  type nvarchar(207) COLLATE Latin1_General_100_BIN2 NOT NULL,
  error_name nvarchar(max) NULL,
  error_message nvarchar(max) NULL,
  -- The ordering key that this Failed message holds up.
  blocks_key nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  CONSTRAINT outcome_pk PRIMARY KEY (id) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO
ALTER TABLE [outbox].[outcome] SET (LOCK_ESCALATION = DISABLE);
GO
CREATE INDEX outcome_finished ON [outbox].[outcome] (stream, finished_at) INCLUDE (blocks_key)
  WITH (ALLOW_PAGE_LOCKS = OFF);
GO
CREATE INDEX outcome_unsuccessful ON [outbox].[outcome] (id) INCLUDE (state) WHERE state <> N'Succeeded';
GO
CREATE INDEX outcome_blocking ON [outbox].[outcome] (stream, blocks_key) WHERE blocks_key IS NOT NULL;
GO

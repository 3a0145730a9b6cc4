-- Filtered indexes need both, and sqlcmd turns the second off.
SET ANSI_NULLS ON;
SET QUOTED_IDENTIFIER ON;
GO

IF SCHEMA_ID(PARSENAME(N'[outbox]', 1)) IS NULL EXEC (N'CREATE SCHEMA [outbox]');
GO

-- The one clock, in UTC. Each batch reads it once, and the testing kit replaces it to move time on.
CREATE FUNCTION [outbox].[now]() RETURNS datetime2(6) AS BEGIN RETURN SYSUTCDATETIME(); END;
GO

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

-- One narrow row for each unfinished message. It is clustered in claim order, so the lock that a claim tests is the
-- one that every writer of the row takes. READPAST cannot pass a page lock, so there are none, and no table locks.
CREATE TABLE [outbox].[pending] (
  id char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  available_at datetime2(6) NOT NULL,
  priority int NOT NULL,
  attempts int NOT NULL CONSTRAINT pending_attempts DEFAULT 0,
  -- Waiting behind an earlier message of its ordering key.
  parked bit NOT NULL CONSTRAINT pending_parked DEFAULT 0,
  -- An earlier claim vanished with its worker.
  recovered bit NOT NULL CONSTRAINT pending_recovered DEFAULT 0,
  -- Whether the current claim counts as an attempt if it vanishes. A prefetched one does not.
  charged bit NOT NULL CONSTRAINT pending_charged DEFAULT 0,
  token char(36) COLLATE Latin1_General_100_BIN2 NULL,
  lease_until datetime2(6) NULL,
  position bigint IDENTITY(1, 1) NOT NULL,
  stream nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
  type nvarchar(207) COLLATE Latin1_General_100_BIN2 NOT NULL,
  owner nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  -- Cleared by the first claim and never restored, so a retry can wait beside a newer twin.
  [key] nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  -- Tells apart keys that differ in trailing spaces, which every collation ignores.
  key_length int NULL,
  ordering_key nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  CONSTRAINT pending_pk PRIMARY KEY NONCLUSTERED (id) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO
CREATE UNIQUE CLUSTERED INDEX pending_claim ON [outbox].[pending] (stream, type, parked, priority, available_at, id)
  WITH (ALLOW_PAGE_LOCKS = OFF);
GO
CREATE UNIQUE INDEX pending_key ON [outbox].[pending] (type, [key], key_length) WHERE [key] IS NOT NULL
  WITH (ALLOW_PAGE_LOCKS = OFF);
GO
CREATE INDEX pending_order ON [outbox].[pending] (stream, ordering_key, parked, position) WHERE ordering_key IS NOT NULL
  WITH (ALLOW_PAGE_LOCKS = OFF);
GO
ALTER TABLE [outbox].[pending] SET (LOCK_ESCALATION = DISABLE);
GO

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

CREATE TABLE [outbox].[attempt_error] (
  message_id char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  number bigint IDENTITY(1, 1) NOT NULL,
  failed_at datetime2(6) NOT NULL,
  attempt int NOT NULL,
  instance_id nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  name nvarchar(max) NOT NULL,
  message nvarchar(max) NOT NULL,
  stack nvarchar(max) NULL,
  CONSTRAINT attempt_error_pk PRIMARY KEY (message_id, number)
);
GO

-- Asks a worker to look at an ordering key. Keys may repeat, so that writing one never waits.
CREATE TABLE [outbox].[nudge] (
  position bigint IDENTITY(1, 1) NOT NULL,
  stream nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
  ordering_key nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
  CONSTRAINT nudge_pk PRIMARY KEY (stream, position) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO

-- A caller never locks a running message, which would stall its acknowledgement. It leaves a row here.
CREATE TABLE [outbox].[cancel_request] (
  message_id char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  number bigint IDENTITY(1, 1) NOT NULL,
  CONSTRAINT cancel_request_pk PRIMARY KEY (message_id, number) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO

CREATE TABLE [outbox].[paused_stream] (
  stream nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
  paused_at datetime2(6) NOT NULL,
  CONSTRAINT paused_stream_pk PRIMARY KEY (stream)
);
GO

CREATE TABLE [outbox].[instance] (
  boot_id char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  started_at datetime2(6) NOT NULL,
  seen_at datetime2(6) NOT NULL,
  live_until datetime2(6) NOT NULL,
  instance_id nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
  details nvarchar(max) NOT NULL,
  CONSTRAINT instance_pk PRIMARY KEY (boot_id)
);
GO

CREATE TABLE [outbox].[schedule] (
  id nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
  revision char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  next_run_at datetime2(6) NOT NULL,
  last_run_at datetime2(6) NULL,
  last_job_id char(36) COLLATE Latin1_General_100_BIN2 NULL,
  enabled bit NOT NULL CONSTRAINT schedule_enabled DEFAULT 1,
  -- Declared in code: only a worker that still declares it fires it.
  declared bit NOT NULL,
  skip_if_unfinished bit NOT NULL,
  priority int NOT NULL,
  misfire_threshold_ms bigint NULL,
  misfire nvarchar(20) COLLATE Latin1_General_100_BIN2 NOT NULL,
  cron nvarchar(max) COLLATE Latin1_General_100_BIN2 NOT NULL,
  time_zone nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
  job_type nvarchar(207) COLLATE Latin1_General_100_BIN2 NOT NULL,
  stream nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
  tenant_id nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  retry nvarchar(max) NULL,
  params nvarchar(max) NULL,
  CONSTRAINT schedule_pk PRIMARY KEY (id) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO
CREATE INDEX schedule_due ON [outbox].[schedule] (job_type, enabled, next_run_at) INCLUDE (declared)
  WITH (ALLOW_PAGE_LOCKS = OFF);
GO

-- One row for each message, for operators. A claim whose lease has expired is claimable, and so shows as New.
CREATE VIEW [outbox].[message] AS
SELECT b.id, b.type, b.stream,
  CASE WHEN o.id IS NOT NULL THEN o.state WHEN p.lease_until > [outbox].[now]() THEN N'InProgress' ELSE N'New' END AS state,
  COALESCE(o.attempts, p.attempts) AS attempts,
  b.priority, b.entity_id, b.user_id, b.tenant_id, b.correlation_id, b.[key], b.ordering_key,
  b.created_at, COALESCE(p.available_at, b.scheduled_at) AS available_at, o.finished_at,
  CAST(CASE WHEN p.lease_until > [outbox].[now]() THEN p.owner END AS nvarchar(255)) AS owner,
  CAST(CASE WHEN o.state = N'Failed' THEN o.error_name + N': ' + o.error_message
    WHEN o.id IS NULL OR o.state <> N'Succeeded' THEN (
      SELECT TOP (1) e.name + N': ' + e.message FROM [outbox].[attempt_error] e
      WHERE e.message_id = b.id ORDER BY e.number DESC)
  END AS nvarchar(max)) AS error,
  b.payload, b.metadata
FROM [outbox].[body] b
LEFT JOIN [outbox].[pending] p ON p.id = b.id
LEFT JOIN [outbox].[outcome] o ON o.id = b.id;
GO

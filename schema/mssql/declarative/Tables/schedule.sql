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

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

CREATE TABLE [outbox].[paused_stream] (
  stream nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
  paused_at datetime2(6) NOT NULL,
  CONSTRAINT paused_stream_pk PRIMARY KEY (stream)
);
GO

-- Asks a worker to look at an ordering key. Keys may repeat, so that writing one never waits.
CREATE TABLE [outbox].[nudge] (
  position bigint IDENTITY(1, 1) NOT NULL,
  stream nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
  ordering_key nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
  -- A claim takes only so many nudges, so those for urgent messages must come first.
  priority int NOT NULL CONSTRAINT nudge_priority DEFAULT 0,
  CONSTRAINT nudge_pk PRIMARY KEY (stream, position) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO
CREATE INDEX nudge_urgent ON [outbox].[nudge] (stream, priority DESC, position) INCLUDE (ordering_key)
  WITH (ALLOW_PAGE_LOCKS = OFF);
GO

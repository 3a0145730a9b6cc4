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
  -- Tells apart keys that differ in trailing spaces, which every collation ignores. For a tenant's key it is 0, and
  -- [key] holds what key_id gives.
  key_length int NULL,
  ordering_key nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
  -- The digest of a throttled message's group, once it has been filed.
  group_id char(36) COLLATE Latin1_General_100_BIN2 NULL,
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
-- The rows of each group of a throttle, in the order they should run. Other messages have no entry in it.
CREATE INDEX pending_group ON [outbox].[pending] (stream, type, parked, group_id, priority DESC, available_at, id)
  WHERE group_id IS NOT NULL WITH (ALLOW_PAGE_LOCKS = OFF);
GO
ALTER TABLE [outbox].[pending] SET (LOCK_ESCALATION = DISABLE);
GO

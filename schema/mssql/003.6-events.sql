-- The ordered deliveries that were written after those of later events, and so stand too far back among the messages of
-- their ordering key. A row is removed some time after its delivery has finished.
IF OBJECT_ID(N'[outbox].[late_delivery]') IS NULL
CREATE TABLE [outbox].[late_delivery] (
  id char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  ordering_key nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
  CONSTRAINT late_delivery_pk PRIMARY KEY (id) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO
IF NOT EXISTS (SELECT 1 FROM sys.indexes WHERE object_id = OBJECT_ID(N'[outbox].[late_delivery]') AND name LIKE N'late_delivery_of_key%')
CREATE INDEX late_delivery_of_key ON [outbox].[late_delivery] (ordering_key) WITH (ALLOW_PAGE_LOCKS = OFF);
GO

-- New subscriptions that could not be written to the table subscription, because another transaction held a lock on it.
-- Publishers never read this table. Workers deliver to these subscriptions, and move them over once the lock is free.
IF OBJECT_ID(N'[outbox].[new_subscriber]') IS NULL
CREATE TABLE [outbox].[new_subscriber] (
  type nvarchar(207) COLLATE Latin1_General_100_BIN2 NOT NULL,
  event nvarchar(207) COLLATE Latin1_General_100_BIN2 NOT NULL,
  name nvarchar(200) COLLATE Latin1_General_100_BIN2 NOT NULL,
  stream nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
  priority int NULL,
  CONSTRAINT new_subscriber_pk PRIMARY KEY (type) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO

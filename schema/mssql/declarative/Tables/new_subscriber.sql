-- New subscriptions that could not be written to their own table, because someone held a lock on it. Publishers never
-- read this table. Workers deliver to these subscriptions, and move them over when they can.
CREATE TABLE [outbox].[new_subscriber] (
  type nvarchar(207) COLLATE Latin1_General_100_BIN2 NOT NULL,
  event nvarchar(207) COLLATE Latin1_General_100_BIN2 NOT NULL,
  name nvarchar(200) COLLATE Latin1_General_100_BIN2 NOT NULL,
  stream nvarchar(100) COLLATE Latin1_General_100_BIN2 NOT NULL,
  priority int NULL,
  CONSTRAINT new_subscriber_pk PRIMARY KEY (type) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO

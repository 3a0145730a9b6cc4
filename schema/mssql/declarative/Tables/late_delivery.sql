-- Ordered deliveries that were written after those of later events, and so stand too far back among the messages of
-- their ordering key. A row is removed some time after its delivery has finished.
CREATE TABLE [outbox].[late_delivery] (
  id char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  ordering_key nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
  CONSTRAINT late_delivery_pk PRIMARY KEY (id) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO
CREATE INDEX late_delivery_of_key ON [outbox].[late_delivery] (ordering_key) WITH (ALLOW_PAGE_LOCKS = OFF);
GO

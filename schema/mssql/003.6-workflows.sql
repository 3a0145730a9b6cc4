-- Requests that a worker check a step that waits for children, because a child or the workflow has ended. A transaction
-- that ends a message only inserts here, and so locks no other message. A worker deletes the row once it has acted.
IF OBJECT_ID(N'[outbox].[workflow_check]') IS NULL
CREATE TABLE [outbox].[workflow_check] (
  id char(36) COLLATE Latin1_General_100_BIN2 NOT NULL CONSTRAINT workflow_check_id DEFAULT (LOWER(CAST(NEWID() AS char(36)))),
  step_id char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  -- A child that was cancelled or deleted, and whose row in workflow_child does not say so yet.
  child_id char(36) COLLATE Latin1_General_100_BIN2 NULL,
  CONSTRAINT workflow_check_pk PRIMARY KEY (id) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO
ALTER TABLE [outbox].[workflow_check] SET (LOCK_ESCALATION = DISABLE);
GO

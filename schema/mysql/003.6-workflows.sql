-- Requests that a worker check a step that waits for children, because a child or the workflow has ended. A transaction
-- that ends a message only inserts here, and so locks no other message. A worker deletes the row once it has acted.
-- child_id is a child that was cancelled or deleted, and whose row in workflow_child does not say so yet.
CREATE TABLE IF NOT EXISTS `outbox_workflow_check` (
  id char(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL DEFAULT (UUID()),
  step_id char(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  child_id char(36) CHARACTER SET ascii COLLATE ascii_bin,
  PRIMARY KEY (id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC COMMENT 'typeorm-outbox';;

-- Version 3 matches a key only within its tenant, while version 2 stored keys without one. These columns tell the two
-- apart: they are null in the rows of version 2, and true in those of version 3.
ALTER TABLE "outbox".pending ADD COLUMN IF NOT EXISTS key_is_scoped boolean;
ALTER TABLE "outbox".idempotency_key ADD COLUMN IF NOT EXISTS is_scoped boolean;

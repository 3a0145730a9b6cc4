-- Version 2 stored a key without its tenant. These are null in its rows, and true in those that version 3 has written.
ALTER TABLE "outbox".pending ADD COLUMN IF NOT EXISTS key_is_scoped boolean;
ALTER TABLE "outbox".idempotency_key ADD COLUMN IF NOT EXISTS is_scoped boolean;

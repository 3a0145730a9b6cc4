-- Enqueues a message or a job, in the caller's transaction if there is one. It returns no rows, so a trigger may call
-- it.
CREATE PROCEDURE [outbox].[send]
  @type nvarchar(max), @payload nvarchar(max), @stream nvarchar(max) = N'default', @entity_id nvarchar(max) = NULL,
  @user_id nvarchar(max) = NULL, @tenant_id nvarchar(max) = NULL, @correlation_id nvarchar(max) = NULL,
  @metadata nvarchar(max) = NULL, @delay_ms bigint = NULL, @available_at datetimeoffset = NULL, @priority int = 0,
  @ordering_key nvarchar(max) = NULL, @idempotency_key nvarchar(max) = NULL, @idempotency_window_ms bigint = NULL,
  @group_key nvarchar(max) = NULL, @max_payload_bytes int = 1048576,
  @key nvarchar(max) = NULL, @on_conflict nvarchar(max) = NULL, @id char(36) = NULL OUTPUT AS
BEGIN
  SET NOCOUNT ON;
  EXEC [outbox].[write_from_sql] 0, @type, @payload, @stream, @entity_id, @user_id, @tenant_id, @correlation_id, @metadata,
    @delay_ms, @available_at, @priority, @ordering_key, @idempotency_key, @idempotency_window_ms, @group_key,
    @max_payload_bytes, @key, @on_conflict, @id OUTPUT;
END;
GO

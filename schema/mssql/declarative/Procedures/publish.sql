-- Publishes an event, in the caller's transaction if there is one. It takes the arguments of send, except for @key and
-- @on_conflict.
CREATE PROCEDURE [outbox].[publish]
  @type nvarchar(max), @payload nvarchar(max), @stream nvarchar(max) = N'default', @entity_id nvarchar(max) = NULL,
  @user_id nvarchar(max) = NULL, @tenant_id nvarchar(max) = NULL, @correlation_id nvarchar(max) = NULL,
  @metadata nvarchar(max) = NULL, @delay_ms bigint = NULL, @available_at datetimeoffset = NULL, @priority int = 0,
  @ordering_key nvarchar(max) = NULL, @idempotency_key nvarchar(max) = NULL, @idempotency_window_ms bigint = NULL,
  @group_key nvarchar(max) = NULL, @max_payload_bytes int = 1048576, @id char(36) = NULL OUTPUT AS
BEGIN
  SET NOCOUNT ON;
  EXEC [outbox].[write_from_sql] 1, @type, @payload, @stream, @entity_id, @user_id, @tenant_id, @correlation_id, @metadata,
    @delay_ms, @available_at, @priority, @ordering_key, @idempotency_key, @idempotency_window_ms, @group_key,
    @max_payload_bytes, NULL, NULL, @id OUTPUT;
END;
GO

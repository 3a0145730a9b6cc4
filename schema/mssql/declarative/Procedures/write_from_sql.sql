-- The body of send and publish. It checks their arguments, and writes the message or event. The checks mirror those of
-- enqueue() in TypeScript. Every text parameter is nvarchar(max), because the server would cut a longer value without
-- an error.
CREATE PROCEDURE [outbox].[write_from_sql]
  @is_event bit, @type nvarchar(max), @payload nvarchar(max), @stream nvarchar(max), @entity_id nvarchar(max),
  @user_id nvarchar(max), @tenant_id nvarchar(max), @correlation_id nvarchar(max), @metadata nvarchar(max), @delay_ms bigint,
  @available_at datetimeoffset, @priority int, @ordering_key nvarchar(max), @idempotency_key nvarchar(max), @window_ms bigint,
  @group_key nvarchar(max), @max_bytes int, @key nvarchar(max), @on_conflict nvarchar(max), @holder char(36) OUTPUT AS
BEGIN
  SET NOCOUNT ON;
  DECLARE @longest bigint = 3155760000000, @problem nvarchar(2000) = COALESCE(
    [outbox].[text_problem](N'type', @type, 200, 1),
    [outbox].[text_problem](N'stream', @stream, 100, 1),
    [outbox].[text_problem](N'entity_id', @entity_id, 255, 0),
    [outbox].[text_problem](N'user_id', @user_id, 255, 0),
    [outbox].[text_problem](N'tenant_id', @tenant_id, 255, 0),
    [outbox].[text_problem](N'correlation_id', @correlation_id, 255, 0),
    [outbox].[text_problem](N'key', @key, 255, 0),
    [outbox].[text_problem](N'ordering_key', @ordering_key, 255, 0),
    [outbox].[text_problem](N'idempotency_key', @idempotency_key, 255, 0),
    [outbox].[text_problem](N'group_key', @group_key, 255, 0));
  DECLARE @name nvarchar(207) = LEFT(@type, 200);
  IF @problem IS NULL SET @problem = CASE
    WHEN RIGHT(@name, 7) = N':failed' COLLATE Latin1_General_100_BIN2 THEN N'type must not end in '':failed'', which marks a MessageFailed'
    WHEN @is_event = 1 AND CHARINDEX(N'/', @name) > 0 THEN N'type must not hold ''/'', which separates an event from its subscriber'
    WHEN @payload IS NULL THEN N'payload must not be NULL'
    WHEN @max_bytes IS NULL OR @max_bytes < 1 OR @max_bytes > 67108864 THEN N'max_payload_bytes must be from 1 to 67108864'
    WHEN LEN(@payload + N'.') - 1 > @max_bytes THEN CONCAT(N'payload is larger than max_payload_bytes, which is ', @max_bytes)
    -- ISJSON accepts only objects and arrays. A text that is valid both inside an array and as an object's value is
    -- exactly one JSON value.
    WHEN ISJSON(N'[' + @payload + N']') = 0 OR ISJSON(N'{"a":' + @payload + N'}') = 0 THEN N'payload is not JSON'
    WHEN @metadata IS NOT NULL AND (ISJSON(@metadata) = 0 OR CHARINDEX(N'{', @metadata) = 0
      OR CHARINDEX(N'[', LEFT(@metadata, CHARINDEX(N'{', @metadata))) > 0) THEN N'metadata must be a JSON object'
    WHEN LEN(@metadata) > 8192 THEN N'metadata is larger than the limit of 8192 bytes'
    WHEN @priority IS NULL THEN N'priority must not be NULL'
    WHEN @priority < -2147483647 THEN N'priority must be from -2147483647 to 2147483647'
    WHEN @delay_ms < 0 OR @delay_ms > @longest THEN N'delay_ms must be from 0 to 100 years'
    WHEN @delay_ms IS NOT NULL AND @available_at IS NOT NULL THEN N'give delay_ms or available_at, not both'
    WHEN @on_conflict NOT IN (N'ignore', N'replace') THEN N'on_conflict must be ''ignore'' or ''replace'''
    WHEN @on_conflict IS NOT NULL AND @key IS NULL THEN N'on_conflict needs a key'
    WHEN @key IS NOT NULL AND @ordering_key IS NOT NULL THEN N'give key or ordering_key, not both'
    WHEN @key IS NOT NULL AND @idempotency_key IS NOT NULL THEN N'give key or idempotency_key, not both'
    WHEN @window_ms <= 0 OR @window_ms > @longest THEN N'idempotency_window_ms must be longer than 0, and at most 100 years'
    WHEN @window_ms IS NOT NULL AND @idempotency_key IS NULL THEN N'idempotency_window_ms needs an idempotency_key'
  END;
  IF @problem IS NULL AND @is_event = 0
    AND EXISTS (SELECT 1 FROM [outbox].[subscription] s WITH (READCOMMITTED) WHERE s.event = @name OR s.type = @name)
    SET @problem = N'type names an event or a subscription. Call publish for the event';
  IF @problem IS NULL AND @ordering_key IS NOT NULL
    AND EXISTS (SELECT 1 FROM sys.databases WHERE name = DB_NAME() AND is_read_committed_snapshot_on = 0)
    SET @problem = N'ordering_key needs read-committed snapshot, which is off in this database';
  IF @problem IS NOT NULL
  BEGIN
    -- THROW would read a single percent sign as a placeholder, so each is doubled.
    SET @problem = REPLACE(CONCAT(N'Cannot ', CASE WHEN @is_event = 1 THEN N'publish' ELSE N'send' END,
      N' ''', LEFT(@name, 80), N''': ', @problem, N'.'), N'%', N'%%');
    THROW 50400, @problem, 1;
  END;

  DECLARE @id char(36) = [outbox].[new_id](SYSUTCDATETIME(), NEWID()), @extras nvarchar(max);
  IF @group_key IS NOT NULL SET @extras = N'{"group":"' + STRING_ESCAPE(@group_key, 'json') + N'"}';
  DECLARE @instant datetime2(6) = CAST(SWITCHOFFSET(@available_at, '+00:00') AS datetime2(6)),
    @length int = LEN(CONCAT(@payload, @metadata, @extras)), @replace bit = CASE WHEN @on_conflict = N'replace' THEN 1 ELSE 0 END;
  SET @delay_ms = COALESCE(@delay_ms, 0);
  SET @window_ms = COALESCE(@window_ms, 604800000);
  -- Without XACT_ABORT, the procedure would carry on past a failed statement, and half a message could be committed.
  SET XACT_ABORT ON;
  DECLARE @is_alone bit = CASE WHEN @@TRANCOUNT = 0 THEN 1 ELSE 0 END;
  IF @is_alone = 1 BEGIN TRANSACTION;
  EXEC [outbox].[write_message] @is_event, @id, @name, @stream, @priority, @delay_ms, @instant, @length, @payload, @metadata,
    @extras, NULL, @entity_id, @user_id, @tenant_id, @correlation_id, @ordering_key, @key, @replace, @idempotency_key,
    @window_ms, @holder OUTPUT;
  IF @is_alone = 1 COMMIT TRANSACTION;
END;
GO

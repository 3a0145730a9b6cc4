-- Writes one message or event that has been checked, unless its idempotency key is taken. It needs an open transaction.
-- Both the SQL interface and the library call this.
--
-- @holder is the id that stands for the message: its own, that of the idempotency key's holder, or that of the waiting
-- message into which it was merged. @at replaces the clock, so that the messages of one batch are due together, and run
-- in the order of their ids.
CREATE PROCEDURE [outbox].[write_message]
  @is_event bit, @id char(36), @type nvarchar(207), @stream nvarchar(100), @priority int, @delay_ms bigint,
  @instant datetime2(6), @length int, @payload nvarchar(max), @metadata nvarchar(max), @extras nvarchar(max),
  @retry nvarchar(max), @entity_id nvarchar(255), @user_id nvarchar(255), @tenant_id nvarchar(255),
  @correlation_id nvarchar(255), @ordering_key nvarchar(255), @key nvarchar(255), @replace bit,
  @idempotency_key nvarchar(255), @window_ms bigint, @holder char(36) OUTPUT, @at datetime2(6) = NULL AS
BEGIN
  SET NOCOUNT ON;
  SET @holder = @id;
  IF @idempotency_key IS NOT NULL
    EXEC [outbox].[take_idempotency_key] @id, @type, @idempotency_key, @window_ms, @tenant_id, @holder OUTPUT;
  IF @holder <> @id RETURN;

  DECLARE @now datetime2(6) = COALESCE(@at, [outbox].[now]());
  DECLARE @stored_key nvarchar(255) = @key, @key_length int = DATALENGTH(@key);
  DECLARE @due datetime2(6) = COALESCE(@instant,
    DATEADD(millisecond, CAST(@delay_ms % 86400000 AS int), DATEADD(day, CAST(@delay_ms / 86400000 AS int), @now)));
  IF @key IS NOT NULL
  BEGIN
    DECLARE @asap bit = CASE WHEN @instant IS NULL AND @delay_ms = 0 THEN 1 ELSE 0 END;
    EXEC [outbox].[merge_waiting] @type, @key, @tenant_id, @replace, @due, @asap, @length, @payload, @metadata, @extras,
      @entity_id, @user_id, @correlation_id, @holder OUTPUT;
    IF @holder <> @id RETURN;
    IF @tenant_id IS NOT NULL SELECT @stored_key = [outbox].[key_id](@type, @key, @tenant_id), @key_length = 0;
  END;

  INSERT INTO [outbox].[body] (id, created_at, scheduled_at, priority, content_length, type, stream, entity_id, user_id,
    tenant_id, correlation_id, [key], ordering_key, retry, payload, metadata, extras)
  VALUES (@id, @now, @due, @priority, @length, @type, @stream, @entity_id, @user_id,
    @tenant_id, @correlation_id, @key, @ordering_key, @retry, @payload, @metadata, @extras);
  IF @is_event = 0
  BEGIN
    INSERT INTO [outbox].[pending] (id, available_at, priority, stream, type, [key], key_length, ordering_key, parked)
    VALUES (@id, @due, @priority, @stream, @type, @stored_key, @key_length, @ordering_key,
      CASE WHEN @ordering_key IS NULL THEN 0 ELSE 1 END);
    IF @ordering_key IS NOT NULL
      INSERT INTO [outbox].[nudge] (stream, ordering_key, priority) VALUES (@stream, @ordering_key, @priority);
    RETURN;
  END;

  -- An event is stored as a message that has already succeeded, and each subscription gets a message of its own. A
  -- subscription's type is 'event/name', so an event's subscriptions are one range of the primary key: '0' follows '/'.
  DECLARE @seen TABLE (n int PRIMARY KEY, name nvarchar(200) COLLATE Latin1_General_100_BIN2,
    stream nvarchar(100) COLLATE Latin1_General_100_BIN2, priority int);
  INSERT INTO @seen SELECT ROW_NUMBER() OVER (ORDER BY s.type), s.name, s.stream, s.priority
  FROM [outbox].[subscription] s WITH (READCOMMITTED) WHERE s.type > @type + N'/' AND s.type < @type + N'0';
  DECLARE @n int = 0, @count int = (SELECT COUNT(*) FROM @seen), @names nvarchar(max) = N'/';
  DECLARE @name nvarchar(200), @its_stream nvarchar(100), @its_priority int;
  WHILE @n < @count
  BEGIN
    SET @n = @n + 1;
    SELECT @name = name, @its_stream = stream, @its_priority = priority FROM @seen WHERE n = @n;
    EXEC [outbox].[deliver] @id, @name, @its_stream, @its_priority;
    SET @names = @names + @name + N'/';
  END;
  INSERT INTO [outbox].[outcome] (id, finished_at, attempts, state, stream, type) VALUES (@id, @now, 0, N'Succeeded', @stream, @type);
  INSERT INTO [outbox].[event] (id, published_at, deliveries, checked, type, stream, delivered_to)
  VALUES (@id, @now, @count, 0, @type, @stream, @names);
END;
GO

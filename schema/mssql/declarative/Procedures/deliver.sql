-- Writes a stored event's message for one subscription, unless the event has been deleted.
CREATE PROCEDURE [outbox].[deliver] @event_id char(36), @name nvarchar(200), @stream nvarchar(100), @priority int AS
BEGIN
  SET NOCOUNT ON;
  DECLARE @id char(36) = [outbox].[new_id](SYSUTCDATETIME(), NEWID());
  DECLARE @type nvarchar(207), @due datetime2(6), @key nvarchar(255);
  SELECT @type = b.type + N'/' + @name, @due = b.scheduled_at, @key = b.ordering_key, @priority = COALESCE(@priority, b.priority)
  FROM [outbox].[body] b WITH (READCOMMITTED, FORCESEEK) WHERE b.id = @event_id;
  -- The subscriber's name goes in front of the ordering key, so that one subscriber never waits for another. If that
  -- would be longer than 255 characters, the key's digest stands for it. LEN ignores trailing spaces, so a dot is
  -- added.
  IF @key IS NOT NULL AND LEN((@name + N'/' + @key + N'.') COLLATE Latin1_General_100_BIN2) > 256
    SET @key = [outbox].[digest_of](@key);
  IF @key IS NOT NULL SET @key = @name + N'/' + @key;

  -- The 50 is the length that eventId adds to the extras.
  INSERT INTO [outbox].[body] (id, created_at, scheduled_at, priority, content_length, type, stream,
    entity_id, user_id, tenant_id, correlation_id, ordering_key, payload, metadata, extras)
  SELECT @id, b.created_at, @due, @priority, b.content_length + 50, @type, @stream,
    b.entity_id, b.user_id, b.tenant_id, b.correlation_id, @key, b.payload, b.metadata,
    CONCAT(N'{"eventId":"', @event_id, N'"', CASE WHEN b.extras IS NULL THEN N'}' ELSE STUFF(b.extras, 1, 1, N',') END)
  FROM [outbox].[body] b WITH (READCOMMITTED, FORCESEEK) WHERE b.id = @event_id AND @type IS NOT NULL;
  IF @@ROWCOUNT = 0 RETURN;

  INSERT INTO [outbox].[pending] (id, available_at, priority, stream, type, ordering_key, parked)
  VALUES (@id, @due, @priority, @stream, @type, @key, CASE WHEN @key IS NULL THEN 0 ELSE 1 END);
  IF @key IS NOT NULL INSERT INTO [outbox].[nudge] (stream, ordering_key, priority) VALUES (@stream, @key, @priority);
END;
GO

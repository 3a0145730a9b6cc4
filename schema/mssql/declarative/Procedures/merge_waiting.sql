-- Merges a new message into the waiting message of the same type, tenant and key, if there is one, and gives that
-- message's id in @holder. The waiting message cannot run until the caller commits. With @replace, it gets the new
-- content and due time. @asap says that the new message asked for no delay or instant.
CREATE PROCEDURE [outbox].[merge_waiting]
  @type nvarchar(207), @key nvarchar(255), @tenant_id nvarchar(255), @replace bit, @due datetime2(6), @asap bit, @length int,
  @payload nvarchar(max), @metadata nvarchar(max), @extras nvarchar(max), @entity_id nvarchar(255), @user_id nvarchar(255),
  @correlation_id nvarchar(255), @holder char(36) OUTPUT AS
BEGIN
  SET NOCOUNT ON;
  DECLARE @waiting char(36), @old_extras nvarchar(max), @old_group nvarchar(4000), @group nvarchar(4000);
  -- The row is found first and then locked by its id. A claim locks the row before its entry in the index of keys, so
  -- locking through that index could deadlock.
  EXEC [outbox].[find_waiting] @type, @key, @tenant_id, @waiting OUTPUT;
  IF @waiting IS NULL RETURN;

  SAVE TRANSACTION outbox_key;
  -- A due message keeps its earlier due time. Otherwise a key that is replaced all the time would never run.
  UPDATE p SET available_at = CASE WHEN @replace = 0 OR (@asap = 1 AND p.available_at < @due) THEN p.available_at ELSE @due END
  FROM [outbox].[pending] p WITH (UPDLOCK, ROWLOCK, FORCESEEK) WHERE p.id = @waiting AND p.[key] IS NOT NULL;
  IF @@ROWCOUNT = 0
  BEGIN
    -- A worker has claimed the message meanwhile. Roll back to free its row lock, which would otherwise hold up the
    -- acknowledgement until the caller commits.
    ROLLBACK TRANSACTION outbox_key;
    RETURN;
  END;
  SET @holder = @waiting;
  IF @replace = 0 RETURN;

  SELECT @old_extras = b.extras FROM [outbox].[body] b WITH (READCOMMITTEDLOCK, FORCESEEK) WHERE b.id = @waiting;
  UPDATE b SET payload = @payload, metadata = @metadata, extras = @extras, content_length = @length, scheduled_at = @due,
    entity_id = @entity_id, user_id = @user_id, correlation_id = @correlation_id
  FROM [outbox].[body] b WITH (READCOMMITTEDLOCK, ROWLOCK, FORCESEEK) WHERE b.id = @waiting;

  -- If a throttled message changes its group, it loses its group_id, and a worker sets the new one. A comparison
  -- ignores trailing spaces, so dots are added.
  IF ISJSON(@old_extras) = 1 SET @old_group = JSON_VALUE(@old_extras, '$.group');
  IF @extras IS NOT NULL SET @group = JSON_VALUE(@extras, '$.group');
  IF CONCAT(@old_group, N'.') COLLATE Latin1_General_100_BIN2 <> CONCAT(@group, N'.') COLLATE Latin1_General_100_BIN2
    UPDATE p SET group_id = NULL FROM [outbox].[pending] p WITH (UPDLOCK, ROWLOCK, FORCESEEK) WHERE p.id = @waiting;
END;
GO

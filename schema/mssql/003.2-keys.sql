-- A procedure keeps both as they are when it is made, and needs them to write to a table with a filtered index.
SET ANSI_NULLS ON;
SET QUOTED_IDENTIFIER ON;
GO

-- Babelfish for PostgreSQL lacks CREATE OR ALTER. So each new procedure starts empty, and ALTER gives it its text.
IF OBJECT_ID(N'[outbox].[take_idempotency_key]') IS NULL EXEC (N'CREATE PROCEDURE [outbox].[take_idempotency_key] AS RETURN;');
IF OBJECT_ID(N'[outbox].[find_waiting]') IS NULL EXEC (N'CREATE PROCEDURE [outbox].[find_waiting] AS RETURN;');
IF OBJECT_ID(N'[outbox].[merge_waiting]') IS NULL EXEC (N'CREATE PROCEDURE [outbox].[merge_waiting] AS RETURN;');
GO

-- The id under which a tenant's key is stored and locked. It begins as that of the same key with no tenant does.
IF OBJECT_ID(N'[outbox].[key_id]') IS NULL EXEC (N'
CREATE FUNCTION [outbox].[key_id](@type nvarchar(207), @key nvarchar(255), @tenant_id nvarchar(255)) RETURNS char(36) AS
BEGIN
  DECLARE @bare_id char(36) = [outbox].[digest_of](@type + NCHAR(10) + @key);
  IF @tenant_id IS NULL RETURN @bare_id;
  RETURN LEFT(@bare_id, 18) + RIGHT([outbox].[digest_of](CAST(@bare_id AS nvarchar(36)) + NCHAR(10) + @tenant_id), 18);
END;
');
GO

-- Makes the callers of one name take turns until they commit. Those in the mode 'Shared' do not wait for each other.
-- sp_getapplock reports a deadlock without rolling back.
ALTER PROCEDURE [outbox].[take_turn] @digest char(36), @mode varchar(32) = 'Exclusive' AS
BEGIN
  SET NOCOUNT ON;
  DECLARE @status int, @lock nvarchar(255) = N'[outbox]' + @digest;
  EXEC @status = sp_getapplock @Resource = @lock, @LockMode = @mode, @LockOwner = 'Transaction';
  IF @status = -3 THROW 51205, N'The transaction was deadlocked on a key. Run it again.', 1;
  IF @status < 0 THROW 51222, N'The lock on a key was not granted in time.', 1;
END;
GO

-- Takes a tenant's idempotency key for a message. Gives the id that holds the key, which is @id if it was free.
-- A repeat writes nothing and keeps no lock. It waits only for a first caller that has yet to commit.
ALTER PROCEDURE [outbox].[take_idempotency_key]
  @id char(36), @type nvarchar(207), @key nvarchar(255), @window_ms bigint, @tenant_id nvarchar(255),
  @holder char(36) OUTPUT AS
BEGIN
  SET NOCOUNT ON;
  DECLARE @key_id char(36) = [outbox].[key_id](@type, @key, @tenant_id), @now datetime2(6) = [outbox].[now]();
  DECLARE @bare_id char(36) = CASE WHEN @tenant_id IS NULL THEN @key_id ELSE [outbox].[key_id](@type, @key, NULL) END;
  DECLARE @look int = 0, @old_holder char(36), @old_expiry datetime2(6), @moved_id char(36);
  DECLARE @lowest char(36) = LEFT(@bare_id, 18) + '-0000-000000000000';

  -- The first look serves a repeat. The second has the key's lock, so its answer holds until the commit.
  WHILE @look < 2
  BEGIN
    -- Tenants share the first lock. It keeps out only reserve_key, whose caller may be of any tenant.
    IF @look = 1 AND @tenant_id IS NOT NULL EXEC [outbox].[take_turn] @lowest, 'Shared';
    IF @look = 1 EXEC [outbox].[take_turn] @key_id;
    SET @holder = (SELECT k.message_id FROM [outbox].[idempotency_key] k WITH (READCOMMITTEDLOCK, FORCESEEK)
      WHERE k.id = @key_id AND k.is_scoped = 1 AND k.expires_at > @now);
    IF @holder IS NOT NULL RETURN;

    -- A key that version 2 has stored belongs to the tenant of its message. If that message is gone, any caller may be
    -- repeating it. The test takes no lock, or a tenant would wait for each open transaction that has no tenant.
    SET @old_holder = NULL;
    IF EXISTS (SELECT 1 FROM [outbox].[idempotency_key] k WITH (READUNCOMMITTED, FORCESEEK)
      WHERE k.id = @bare_id AND k.is_scoped IS NULL AND k.expires_at > @now)
      SELECT @old_holder = k.message_id, @old_expiry = k.expires_at
      FROM [outbox].[idempotency_key] k WITH (READCOMMITTEDLOCK, FORCESEEK)
      WHERE k.id = @bare_id AND k.is_scoped IS NULL AND k.expires_at > @now;
    IF @old_holder IS NOT NULL
    BEGIN
      SET @moved_id = @key_id;
      SELECT @moved_id = [outbox].[key_id](@type, @key, b.tenant_id)
      FROM [outbox].[body] b WITH (READCOMMITTED, FORCESEEK) WHERE b.id = @old_holder;
      IF @moved_id = @key_id SET @holder = @old_holder;
      IF @holder IS NOT NULL RETURN;
    END;
    SET @look = @look + 1;
  END;

  -- The old key is another tenant's. If it has the id that this caller needs, it moves to that tenant's id.
  IF @old_holder IS NOT NULL AND @tenant_id IS NULL
  BEGIN
    EXEC [outbox].[take_turn] @moved_id;
    DELETE k FROM [outbox].[idempotency_key] k WITH (READCOMMITTEDLOCK, ROWLOCK, FORCESEEK)
    WHERE k.id = @moved_id AND k.expires_at <= @now;
    IF NOT EXISTS (SELECT 1 FROM [outbox].[idempotency_key] k WITH (READCOMMITTEDLOCK, FORCESEEK) WHERE k.id = @moved_id)
      INSERT INTO [outbox].[idempotency_key] (id, message_id, expires_at, is_scoped) VALUES (@moved_id, @old_holder, @old_expiry, 1);
  END;

  DELETE k FROM [outbox].[idempotency_key] k WITH (READCOMMITTEDLOCK, ROWLOCK, FORCESEEK) WHERE k.id = @key_id;
  INSERT INTO [outbox].[idempotency_key] (id, message_id, is_scoped, expires_at)
  VALUES (@key_id, @id, 1, DATEADD(millisecond, CAST(@window_ms % 86400000 AS int), DATEADD(day, CAST(@window_ms / 86400000 AS int), @now)));
  SET @holder = @id;
END;
GO

-- Hosts of release 0.2.0 call this during the deploy, and give no tenant. So the key of any tenant counts as taken.
ALTER PROCEDURE [outbox].[reserve_key]
  @id char(36), @type nvarchar(207), @key nvarchar(255), @window_ms bigint, @holder char(36) OUTPUT AS
BEGIN
  SET NOCOUNT ON;
  DECLARE @bare_id char(36) = [outbox].[key_id](@type, @key, NULL), @now datetime2(6) = [outbox].[now](), @look int = 0;
  DECLARE @lowest char(36) = LEFT(@bare_id, 18) + '-0000-000000000000', @highest char(36) = LEFT(@bare_id, 18) + '-ffff-ffffffffffff';
  WHILE @look < 2
  BEGIN
    IF @look = 1 EXEC [outbox].[take_turn] @lowest;
    IF @look = 1 EXEC [outbox].[take_turn] @bare_id;
    SET @holder = (SELECT TOP (1) k.message_id FROM [outbox].[idempotency_key] k WITH (READCOMMITTEDLOCK, FORCESEEK)
      WHERE k.id BETWEEN @lowest AND @highest AND k.expires_at > @now ORDER BY k.id);
    IF @holder IS NOT NULL RETURN;
    SET @look = @look + 1;
  END;

  EXEC [outbox].[take_idempotency_key] @id, @type, @key, @window_ms, NULL, @holder OUTPUT;
  UPDATE k SET is_scoped = NULL FROM [outbox].[idempotency_key] k WITH (READCOMMITTEDLOCK, ROWLOCK, FORCESEEK)
  WHERE k.id = @bare_id AND k.message_id = @id;
END;
GO

-- Takes the lock of a tenant's key, and gives the id of the message that waits under the key, or null.
-- For a tenant, pending holds the key's id with a key_length of 0, which no key without a tenant can equal.
ALTER PROCEDURE [outbox].[find_waiting]
  @type nvarchar(207), @key nvarchar(255), @tenant_id nvarchar(255), @waiting char(36) OUTPUT AS
BEGIN
  SET NOCOUNT ON;
  DECLARE @key_id char(36) = [outbox].[key_id](@type, @key, @tenant_id), @bare char(36), @bare_tenant nvarchar(255);
  EXEC [outbox].[take_turn] @key_id;
  SET @waiting = NULL;
  IF @tenant_id IS NULL
    SELECT @bare = p.id FROM [outbox].[pending] p WITH (READCOMMITTEDLOCK, FORCESEEK)
    WHERE p.type = @type AND p.[key] = @key AND p.key_length = DATALENGTH(@key) AND p.[key] IS NOT NULL;
  ELSE
    -- With no lock, or a tenant would wait for each open transaction that has no tenant.
    SELECT @bare = p.id FROM [outbox].[pending] p WITH (READUNCOMMITTED, FORCESEEK)
    WHERE p.type = @type AND p.[key] = @key AND p.key_length = DATALENGTH(@key) AND p.[key] IS NOT NULL;
  IF @bare IS NOT NULL
    SELECT @bare_tenant = b.tenant_id FROM [outbox].[body] b WITH (READUNCOMMITTED, FORCESEEK) WHERE b.id = @bare;
  IF @tenant_id IS NULL AND @bare_tenant IS NULL
  BEGIN
    SET @waiting = @bare;
    RETURN;
  END;

  -- A message that version 2 left waiting holds the bare key, whatever its tenant. It is given its own tenant's value
  -- if this caller would otherwise miss it, or be merged into it.
  DECLARE @owner_id char(36) = CASE WHEN @bare_tenant IS NOT NULL THEN [outbox].[key_id](@type, @key, @bare_tenant) END;
  DECLARE @place nvarchar(255) = CASE WHEN @tenant_id IS NULL THEN @owner_id ELSE @key_id END, @in_place char(36);
  IF @tenant_id IS NULL EXEC [outbox].[take_turn] @owner_id;
  SELECT @in_place = p.id FROM [outbox].[pending] p WITH (READCOMMITTEDLOCK, FORCESEEK)
  WHERE p.type = @type AND p.[key] = @place AND p.key_length = 0 AND p.[key] IS NOT NULL;
  IF @tenant_id IS NULL OR (@owner_id = @key_id AND @in_place IS NULL)
  BEGIN
    SAVE TRANSACTION outbox_key;
    -- If its tenant has another message under this key, that one keeps the key.
    UPDATE p SET [key] = CASE WHEN @in_place IS NULL THEN @place END, key_length = 0
    FROM [outbox].[pending] p WITH (UPDLOCK, ROWLOCK, FORCESEEK) WHERE p.id = @bare AND p.[key] IS NOT NULL AND p.key_length > 0;
    -- If a claim got there first, the lock would stay until the caller commits, and stall the acknowledgement.
    IF @@ROWCOUNT = 0 ROLLBACK TRANSACTION outbox_key;
    ELSE SET @in_place = @bare;
  END;
  IF @tenant_id IS NOT NULL SET @waiting = @in_place;
END;
GO

-- If a message of this type, tenant and key waits, keeps it from running until the commit, and gives its id in @holder.
ALTER PROCEDURE [outbox].[merge_waiting]
  @type nvarchar(207), @key nvarchar(255), @tenant_id nvarchar(255), @replace bit, @due datetime2(6), @asap bit, @length int,
  @payload nvarchar(max), @metadata nvarchar(max), @extras nvarchar(max), @entity_id nvarchar(255), @user_id nvarchar(255),
  @correlation_id nvarchar(255), @holder char(36) OUTPUT AS
BEGIN
  SET NOCOUNT ON;
  DECLARE @waiting char(36), @old_extras nvarchar(max), @old_group nvarchar(4000), @group nvarchar(4000);
  -- Found first and locked by id, since a claim locks the row before its entry in the index of keys.
  EXEC [outbox].[find_waiting] @type, @key, @tenant_id, @waiting OUTPUT;
  IF @waiting IS NULL RETURN;

  SAVE TRANSACTION outbox_key;
  -- A due message keeps its place in line, or a key that is replaced all the time would never reach the front.
  UPDATE p SET available_at = CASE WHEN @replace = 0 OR (@asap = 1 AND p.available_at < @due) THEN p.available_at ELSE @due END
  FROM [outbox].[pending] p WITH (UPDLOCK, ROWLOCK, FORCESEEK) WHERE p.id = @waiting AND p.[key] IS NOT NULL;
  IF @@ROWCOUNT = 0
  BEGIN
    -- A claim got there first. The lock would stay until the caller commits, and stall the acknowledgement.
    ROLLBACK TRANSACTION outbox_key;
    RETURN;
  END;
  SET @holder = @waiting;
  IF @replace = 0 RETURN;

  SELECT @old_extras = b.extras FROM [outbox].[body] b WITH (READCOMMITTEDLOCK, FORCESEEK) WHERE b.id = @waiting;
  UPDATE b SET payload = @payload, metadata = @metadata, extras = @extras, content_length = @length, scheduled_at = @due,
    entity_id = @entity_id, user_id = @user_id, correlation_id = @correlation_id
  FROM [outbox].[body] b WITH (READCOMMITTEDLOCK, ROWLOCK, FORCESEEK) WHERE b.id = @waiting;

  -- A worker files the message under its new group. A comparison leaves out trailing spaces, hence the dots.
  IF ISJSON(@old_extras) = 1 SET @old_group = JSON_VALUE(@old_extras, '$.group');
  IF @extras IS NOT NULL SET @group = JSON_VALUE(@extras, '$.group');
  IF CONCAT(@old_group, N'.') COLLATE Latin1_General_100_BIN2 <> CONCAT(@group, N'.') COLLATE Latin1_General_100_BIN2
    UPDATE p SET group_id = NULL FROM [outbox].[pending] p WITH (UPDLOCK, ROWLOCK, FORCESEEK) WHERE p.id = @waiting;
END;
GO

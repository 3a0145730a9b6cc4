-- Takes a tenant's idempotency key for the message @id. Gives the id of the message that holds the key, which is @id if
-- the key was free. A repeated call writes nothing and keeps no lock. It waits only if the first caller has yet to
-- commit.
CREATE PROCEDURE [outbox].[take_idempotency_key]
  @id char(36), @type nvarchar(207), @key nvarchar(255), @window_ms bigint, @tenant_id nvarchar(255),
  @holder char(36) OUTPUT AS
BEGIN
  SET NOCOUNT ON;
  DECLARE @key_id char(36) = [outbox].[key_id](@type, @key, @tenant_id), @now datetime2(6) = [outbox].[now]();
  DECLARE @bare_id char(36) = CASE WHEN @tenant_id IS NULL THEN @key_id ELSE [outbox].[key_id](@type, @key, NULL) END;
  DECLARE @look int = 0, @old_holder char(36), @old_expiry datetime2(6), @moved_id char(36);
  DECLARE @lowest char(36) = LEFT(@bare_id, 18) + '-0000-000000000000';

  -- The first look answers a repeat without a lock. The second look holds the key's lock, so its answer stays true
  -- until the commit.
  WHILE @look < 2
  BEGIN
    -- All tenants share the first of these locks. It only keeps out reserve_key, whose caller may be of any tenant.
    IF @look = 1 AND @tenant_id IS NOT NULL EXEC [outbox].[take_turn] @lowest, 'Shared';
    IF @look = 1 EXEC [outbox].[take_turn] @key_id;
    SET @holder = (SELECT k.message_id FROM [outbox].[idempotency_key] k WITH (READCOMMITTEDLOCK, FORCESEEK)
      WHERE k.id = @key_id AND k.is_scoped = 1 AND k.expires_at > @now);
    IF @holder IS NOT NULL RETURN;

    -- A key that version 2 stored has no tenant in its id, and belongs to the tenant of its message. If that message is
    -- gone, any caller may be repeating it, so it counts for every tenant. The EXISTS takes no lock. Otherwise a tenant
    -- would wait for each open transaction that has used the key with no tenant.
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

  -- The old key is another tenant's, but occupies the id that a caller with no tenant needs. Move it to its tenant's
  -- id.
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

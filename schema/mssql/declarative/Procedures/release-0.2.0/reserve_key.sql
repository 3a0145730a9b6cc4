-- Only processes of release 0.2.0 call this, during the deploy. They name no tenant, so a live key of any tenant counts
-- as taken. Otherwise they would repeat a message whose key a newer process has stored.
CREATE PROCEDURE [outbox].[reserve_key]
  @id char(36), @type nvarchar(207), @key nvarchar(255), @window_ms bigint, @holder char(36) OUTPUT AS
BEGIN
  SET NOCOUNT ON;
  DECLARE @bare_id char(36) = [outbox].[key_id](@type, @key, NULL), @now datetime2(6) = [outbox].[now](), @look int = 0;
  DECLARE @lowest char(36) = LEFT(@bare_id, 18) + '-0000-000000000000', @highest char(36) = LEFT(@bare_id, 18) + '-ffff-ffffffffffff';
  -- The first look answers a repeat without a lock. The second look holds the locks that keep out every tenant.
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
  -- The caller may have a tenant that it did not name, so mark the key as one of version 2.
  UPDATE k SET is_scoped = NULL FROM [outbox].[idempotency_key] k WITH (READCOMMITTEDLOCK, ROWLOCK, FORCESEEK)
  WHERE k.id = @bare_id AND k.message_id = @id;
END;
GO

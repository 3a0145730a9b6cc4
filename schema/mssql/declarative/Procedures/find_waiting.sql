-- Takes the lock on a tenant's key, and gives the id of the message that waits under that key, or null.
--
-- With no tenant, pending holds the key itself, and its length in key_length, since comparisons ignore trailing spaces.
-- For a tenant, pending holds the key's key_id with a key_length of 0, which no key without a tenant can match.
CREATE PROCEDURE [outbox].[find_waiting]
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
    -- This read takes no lock. Otherwise a tenant would wait for each open transaction that has used the key with no
    -- tenant.
    SELECT @bare = p.id FROM [outbox].[pending] p WITH (READUNCOMMITTED, FORCESEEK)
    WHERE p.type = @type AND p.[key] = @key AND p.key_length = DATALENGTH(@key) AND p.[key] IS NOT NULL;
  IF @bare IS NOT NULL
    SELECT @bare_tenant = b.tenant_id FROM [outbox].[body] b WITH (READUNCOMMITTED, FORCESEEK) WHERE b.id = @bare;
  IF @tenant_id IS NULL AND @bare_tenant IS NULL
  BEGIN
    SET @waiting = @bare;
    RETURN;
  END;

  -- A message that version 2 left waiting holds the key itself, whatever its tenant. A caller of that tenant would miss
  -- the message, and a caller with no tenant would be merged into it. For either caller, give the message its tenant's
  -- value.
  DECLARE @owner_id char(36) = CASE WHEN @bare_tenant IS NOT NULL THEN [outbox].[key_id](@type, @key, @bare_tenant) END;
  DECLARE @place nvarchar(255) = CASE WHEN @tenant_id IS NULL THEN @owner_id ELSE @key_id END, @in_place char(36);
  IF @tenant_id IS NULL EXEC [outbox].[take_turn] @owner_id;
  SELECT @in_place = p.id FROM [outbox].[pending] p WITH (READCOMMITTEDLOCK, FORCESEEK)
  WHERE p.type = @type AND p.[key] = @place AND p.key_length = 0 AND p.[key] IS NOT NULL;
  IF @tenant_id IS NULL OR (@owner_id = @key_id AND @in_place IS NULL)
  BEGIN
    SAVE TRANSACTION outbox_key;
    -- If that tenant already has a newer message under this key, the newer message keeps the key and the old one loses
    -- it.
    UPDATE p SET [key] = CASE WHEN @in_place IS NULL THEN @place END, key_length = 0
    FROM [outbox].[pending] p WITH (UPDLOCK, ROWLOCK, FORCESEEK) WHERE p.id = @bare AND p.[key] IS NOT NULL AND p.key_length > 0;
    -- If a worker has claimed the message meanwhile, roll back to free its row lock, which would otherwise hold up the
    -- acknowledgement until the caller commits.
    IF @@ROWCOUNT = 0 ROLLBACK TRANSACTION outbox_key;
    ELSE SET @in_place = @bare;
  END;
  IF @tenant_id IS NOT NULL SET @waiting = @in_place;
END;
GO

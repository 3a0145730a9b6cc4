-- Takes the lock of a tenant's key, and gives the id of the message that waits under the key, or null.
-- For a tenant, pending holds the key's id with a key_length of 0, which no key without a tenant can equal.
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

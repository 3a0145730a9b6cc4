-- Returns the id under which a tenant's key is stored and locked. Its first half is that of the same key with no
-- tenant, the bare id. So the ids of one key for all tenants form one range, which reserve_key searches.
CREATE FUNCTION [outbox].[key_id](@type nvarchar(207), @key nvarchar(255), @tenant_id nvarchar(255)) RETURNS char(36) AS
BEGIN
  DECLARE @bare_id char(36) = [outbox].[digest_of](@type + NCHAR(10) + @key);
  IF @tenant_id IS NULL RETURN @bare_id;
  RETURN LEFT(@bare_id, 18) + RIGHT([outbox].[digest_of](CAST(@bare_id AS nvarchar(36)) + NCHAR(10) + @tenant_id), 18);
END;
GO

-- Returns the first half of a text's SHA-256, in the form of a UUID.
CREATE FUNCTION [outbox].[digest_of](@text nvarchar(500)) RETURNS char(36) AS
BEGIN
  RETURN LOWER(CAST(CAST(CAST(HASHBYTES('SHA2_256', @text) AS binary(16)) AS uniqueidentifier) AS char(36)));
END;
GO

-- Returns a UUIDv7. The caller passes the time and NEWID(), because a function may not call NEWID() itself.
CREATE FUNCTION [outbox].[new_id](@at datetime2(6), @random uniqueidentifier) RETURNS char(36) AS
BEGIN
  DECLARE @millis bigint = DATEDIFF_BIG(millisecond, CAST('1970-01-01' AS datetime2(6)), @at);
  DECLARE @hex varchar(12) = '', @n int = 0;
  WHILE @n < 12
  BEGIN
    SET @hex = SUBSTRING('0123456789abcdef', CAST(@millis % 16 AS int) + 1, 1) + @hex;
    SET @millis = @millis / 16;
    SET @n = @n + 1;
  END;
  RETURN LEFT(@hex, 8) + '-' + RIGHT(@hex, 4) + '-7' + LOWER(RIGHT(CAST(@random AS char(36)), 21));
END;
GO

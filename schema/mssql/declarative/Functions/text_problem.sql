-- Says what is wrong with a text argument of send or publish, or returns null. A name, unlike other text, is required
-- and may hold no control characters.
CREATE FUNCTION [outbox].[text_problem](@argument nvarchar(30), @value nvarchar(max), @limit int, @is_name bit)
RETURNS nvarchar(200) AS
BEGIN
  IF @value IS NULL RETURN CASE WHEN @is_name = 1 THEN @argument + N' must not be NULL' END;
  -- LEN ignores trailing spaces, so a dot is added.
  DECLARE @length bigint = LEN((@value + N'.') COLLATE Latin1_General_100_BIN2) - 1;
  RETURN CASE
    WHEN @length = 0 THEN @argument + N' must not be empty'
    WHEN @length > @limit THEN CONCAT(@argument, N' is longer than the limit of ', @limit, N' characters')
    WHEN @is_name = 1 AND (UNICODE(@value) = 32 OR UNICODE(RIGHT(@value, 1)) = 32
      OR PATINDEX(N'%[' + NCHAR(1) + N'-' + NCHAR(31) + N']%', @value COLLATE Latin1_General_100_BIN2) > 0)
      THEN @argument + N' must have no control characters and no space at either end'
  END;
END;
GO

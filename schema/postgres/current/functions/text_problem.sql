-- Says what is wrong with a text argument of send or publish, or returns null. A name, unlike other text, is required
-- and may hold no control characters. Lengths count UTF-16 code units, as they do in JavaScript, so a character beyond
-- U+FFFF counts twice.
CREATE FUNCTION "outbox".text_problem(p_argument text, p_value text, p_limit integer, p_is_name boolean)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN p_argument || CASE
    WHEN p_value IS NULL THEN CASE WHEN p_is_name THEN ' must not be NULL' END
    WHEN p_value = '' THEN ' must not be empty'
    WHEN octet_length(p_value) > p_limit AND length(regexp_replace(p_value COLLATE "C", E'[^\\u0001-\\uFFFF]', '..', 'g')) > p_limit
      THEN ' is longer than the limit of ' || p_limit || ' characters'
    WHEN p_is_name AND p_value COLLATE "C" ~ E'^ | $|[\\u0001-\\u001F\\u007F]'
      THEN ' must have no control characters and no space at either end'
  END;
END $$;

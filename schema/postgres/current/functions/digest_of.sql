-- Returns the first half of a text's SHA-256, as a uuid.
CREATE FUNCTION "outbox".digest_of(p_text text) RETURNS uuid LANGUAGE sql STABLE
AS $$ SELECT left(encode(sha256(convert_to(p_text, getdatabaseencoding())), 'hex'), 32)::uuid $$;

-- The first half of a text's SHA-256.
CREATE FUNCTION "outbox".digest_of(p_text text) RETURNS uuid LANGUAGE sql STABLE
AS $$ SELECT left(encode(sha256(convert_to(p_text, getdatabaseencoding())), 'hex'), 32)::uuid $$;

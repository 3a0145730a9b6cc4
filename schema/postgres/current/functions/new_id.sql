-- Returns a new UUIDv7. The twelve bits after its version hold the fraction of the millisecond, so that ids ascend with
-- the clock.
CREATE FUNCTION "outbox".new_id() RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
  v_ticks bigint := date_part('epoch', clock_timestamp()) * 4096000;
BEGIN
  RETURN encode(
    overlay(uuid_send(gen_random_uuid()) PLACING int8send(((v_ticks >> 12) << 16) | 28672 | (v_ticks & 4095)) FROM 1),
    'hex');
END $$;

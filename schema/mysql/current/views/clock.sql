-- The clock that every statement reads. The testing kit replaces it to move time on. It is a view because creating a
-- function needs more rights while the binary log is on.
CREATE SQL SECURITY INVOKER VIEW `outbox_clock` AS SELECT UTC_TIMESTAMP(6) AS now;;

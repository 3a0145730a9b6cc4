-- Begins, commits or rolls back a transaction. These statements have a procedure of their own because a trigger may not
-- call a procedure that contains them, even if it never reaches them.
CREATE PROCEDURE `outbox_transact`(
  p_step varchar(8) CHARACTER SET ascii
) SQL SECURITY INVOKER COMMENT 'typeorm-outbox'
CASE p_step
  WHEN 'begin' THEN START TRANSACTION;
  WHEN 'commit' THEN COMMIT AND NO CHAIN NO RELEASE;
  ELSE ROLLBACK AND NO CHAIN NO RELEASE;
END CASE;;

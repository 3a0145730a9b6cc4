-- Takes an application lock on a digest, until the transaction ends. Callers in the mode 'Shared' do not wait for each
-- other. sp_getapplock reports a deadlock or a timeout only by its status, and rolls nothing back, so those become
-- errors here.
CREATE PROCEDURE [outbox].[take_turn] @digest char(36), @mode varchar(32) = 'Exclusive' AS
BEGIN
  SET NOCOUNT ON;
  DECLARE @status int, @lock nvarchar(255) = N'[outbox]' + @digest;
  EXEC @status = sp_getapplock @Resource = @lock, @LockMode = @mode, @LockOwner = 'Transaction';
  IF @status = -3 THROW 51205, N'The transaction was deadlocked on a key. Run it again.', 1;
  IF @status < 0 THROW 51222, N'The lock on a key was not granted in time.', 1;
END;
GO

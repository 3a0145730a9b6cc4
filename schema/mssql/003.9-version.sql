-- ALTER keeps what was granted on the view. Babelfish for PostgreSQL cannot alter a view, so there it is created again.
IF SERVERPROPERTY('Babelfish') IS NULL
  EXEC (N'ALTER VIEW [outbox].[schema_version] AS SELECT 3 AS version');
ELSE
BEGIN
  DROP VIEW [outbox].[schema_version];
  EXEC (N'CREATE VIEW [outbox].[schema_version] AS SELECT 3 AS version');
END;
GO

-- A view rather than a table, so that a dacpac, which holds no rows, carries the version too.
CREATE VIEW [outbox].[schema_version] AS SELECT 3 AS version;
GO

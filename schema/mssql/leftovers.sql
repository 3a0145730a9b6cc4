-- Runs before a first install. TypeORM's dropSchema drops tables and views, and leaves the clock of an earlier install.
-- It is known by its text, so that an application's function of the same name stays.
IF CHARINDEX(N'.[now]() RETURNS datetime2(6) AS BEGIN RETURN ', OBJECT_DEFINITION(OBJECT_ID(N'[outbox].[now]'))) > 0
  AND CHARINDEX(N'SYSUTCDATETIME()', OBJECT_DEFINITION(OBJECT_ID(N'[outbox].[now]'))) > 0
  DROP FUNCTION [outbox].[now];
GO
-- It leaves the routines of later versions as well. They are made together, and only this library would name one so.
IF OBJECT_ID(N'[outbox].[write_from_sql]') IS NOT NULL
BEGIN
  DROP PROCEDURE [outbox].[send];
  DROP PROCEDURE [outbox].[publish];
  DROP PROCEDURE [outbox].[write_from_sql];
  DROP PROCEDURE [outbox].[write_message];
  DROP PROCEDURE IF EXISTS [outbox].[join_waiting];
  DROP PROCEDURE IF EXISTS [outbox].[merge_waiting];
  DROP PROCEDURE IF EXISTS [outbox].[find_waiting];
  DROP PROCEDURE IF EXISTS [outbox].[take_idempotency_key];
  DROP PROCEDURE [outbox].[deliver];
  DROP PROCEDURE [outbox].[reserve_key];
  DROP PROCEDURE [outbox].[take_turn];
  DROP FUNCTION IF EXISTS [outbox].[key_id];
  DROP FUNCTION [outbox].[text_problem];
  DROP FUNCTION [outbox].[digest_of];
  DROP FUNCTION [outbox].[new_id];
END;
GO

-- The clock that every statement reads, in UTC. Each batch reads it once, and the testing kit replaces it to move time
-- on.
CREATE FUNCTION [outbox].[now]() RETURNS datetime2(6) AS BEGIN RETURN SYSUTCDATETIME(); END;
GO

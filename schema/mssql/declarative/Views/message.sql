-- One row for each message, for operators. A message whose lease has expired can be claimed again, so it shows as New.
CREATE VIEW [outbox].[message] AS
SELECT b.id, b.type, b.stream,
  CASE WHEN o.id IS NOT NULL THEN o.state WHEN p.lease_until > [outbox].[now]() THEN N'InProgress' ELSE N'New' END AS state,
  COALESCE(o.attempts, p.attempts) AS attempts,
  b.priority, b.entity_id, b.user_id, b.tenant_id, b.correlation_id, b.[key], b.ordering_key,
  b.created_at, COALESCE(p.available_at, b.scheduled_at) AS available_at, o.finished_at,
  CAST(CASE WHEN p.lease_until > [outbox].[now]() THEN p.owner END AS nvarchar(255)) AS owner,
  CAST(CASE WHEN o.state = N'Failed' THEN o.error_name + N': ' + o.error_message
    WHEN o.id IS NULL OR o.state <> N'Succeeded' THEN (
      SELECT TOP (1) e.name + N': ' + e.message FROM [outbox].[attempt_error] e
      WHERE e.message_id = b.id ORDER BY e.number DESC)
  END AS nvarchar(max)) AS error,
  b.payload, b.metadata
FROM [outbox].[body] b
LEFT JOIN [outbox].[pending] p ON p.id = b.id
LEFT JOIN [outbox].[outcome] o ON o.id = b.id;
GO

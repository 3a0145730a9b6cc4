-- One row for each message, for operators. A message whose lease has expired can be claimed again, so it shows as New.
CREATE VIEW "outbox".message AS
SELECT b.id, b.type, b.stream,
  CASE WHEN o.id IS NOT NULL THEN o.state WHEN p.lease_until > "outbox".now() THEN 'InProgress' ELSE 'New' END AS state,
  coalesce(o.attempts, p.attempts) AS attempts,
  b.priority, b.entity_id, b.user_id, b.tenant_id, b.correlation_id, b.key, b.ordering_key,
  b.created_at, coalesce(p.available_at, b.scheduled_at) AS available_at, o.finished_at,
  CASE WHEN p.lease_until > "outbox".now() THEN p.owner END AS owner,
  CASE WHEN o.state = 'Failed' THEN o.error_name || ': ' || o.error_message
    WHEN o.state IS DISTINCT FROM 'Succeeded' THEN (
      SELECT e.name || ': ' || e.message FROM "outbox".attempt_error e
      WHERE e.message_id = b.id ORDER BY e.number DESC LIMIT 1)
  END AS error,
  b.payload, b.metadata
FROM "outbox".body b
LEFT JOIN "outbox".pending p ON p.id = b.id
LEFT JOIN "outbox".outcome o ON o.id = b.id;

-- One row for each message, for operators. A message whose lease has expired can be claimed again, so it shows as New.
CREATE SQL SECURITY INVOKER VIEW `outbox_message` AS
SELECT b.id,
  CONVERT(b.type USING utf8mb4) COLLATE utf8mb4_bin AS type,
  CONVERT(b.stream USING utf8mb4) COLLATE utf8mb4_bin AS stream,
  CONVERT(CASE WHEN o.id IS NOT NULL THEN o.state WHEN p.lease_until > c.now THEN 'InProgress' ELSE 'New' END
    USING utf8mb4) COLLATE utf8mb4_bin AS state,
  COALESCE(o.attempts, p.attempts) AS attempts, b.priority,
  CONVERT(b.entity_id USING utf8mb4) COLLATE utf8mb4_bin AS entity_id,
  CONVERT(b.user_id USING utf8mb4) COLLATE utf8mb4_bin AS user_id,
  CONVERT(b.tenant_id USING utf8mb4) COLLATE utf8mb4_bin AS tenant_id,
  CONVERT(b.correlation_id USING utf8mb4) COLLATE utf8mb4_bin AS correlation_id,
  CONVERT(b.`key` USING utf8mb4) COLLATE utf8mb4_bin AS `key`,
  CONVERT(b.ordering_key USING utf8mb4) COLLATE utf8mb4_bin AS ordering_key,
  b.created_at, COALESCE(p.available_at, b.scheduled_at) AS available_at, o.finished_at,
  CONVERT(CASE WHEN p.lease_until > c.now THEN p.owner END USING utf8mb4) COLLATE utf8mb4_bin AS owner,
  CONVERT(CASE WHEN o.state = 'Failed' THEN CONCAT(o.error_name, ': ', o.error_message)
    WHEN o.id IS NULL OR o.state <> 'Succeeded' THEN (
      SELECT CONCAT(e.name, ': ', e.message) FROM `outbox_attempt_error` e
      WHERE e.message_id = b.id ORDER BY e.number DESC LIMIT 1)
  END USING utf8mb4) COLLATE utf8mb4_bin AS error,
  CONVERT(b.payload USING utf8mb4) COLLATE utf8mb4_bin AS payload,
  CONVERT(b.metadata USING utf8mb4) COLLATE utf8mb4_bin AS metadata
FROM `outbox_body` b CROSS JOIN `outbox_clock` c
LEFT JOIN `outbox_pending` p ON p.id = b.id
LEFT JOIN `outbox_outcome` o ON o.id = b.id;;

/** Every table but those of the version and the subscriptions. By name, since the schema may hold the application's too. */
export const DATA_TABLES: readonly string[] = [
  'pending',
  'outcome',
  'body',
  'attempt_error',
  'nudge',
  'cancel_request',
  'paused_stream',
  'instance',
  'schedule',
  'event',
  'late_delivery',
  'idempotency_key',
  'throttle',
  'throttle_mark',
  'throttle_rule',
  'job_result',
  'job_progress',
  'workflow_step',
  'workflow_child',
  'workflow_signal',
  'tally',
  'tally_cursor',
];

/** The tables that workers read, in which a row-level security policy would hide rows from them. */
export const WORKER_TABLES: readonly string[] = [...DATA_TABLES, 'subscription', 'new_subscriber'];

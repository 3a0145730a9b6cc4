/** Every table but the one with the version. By name, since the schema may hold tables of the application's too. */
export const DATA_TABLES = [
  'pending',
  'outcome',
  'body',
  'attempt_error',
  'nudge',
  'cancel_request',
  'paused_stream',
  'instance',
  'schedule',
] as const;

/**
 * The kinds of value that shared statements send. A `name` has at most 255 characters and compares exactly. An
 * `instant` is given in milliseconds since the epoch, and a `fromNow` in milliseconds from the database's now.
 */
export type Kind = 'id' | 'name' | 'text' | 'json' | 'integer' | 'flag' | 'instant' | 'fromNow';

export type Value = string | number | boolean | null;

/** The columns that shared code writes, or finds rows by. The first of each table is the one by which its rows are found. */
const COLUMNS = {
  body: { id: 'id', stream: 'name' },
  pending: {
    id: 'id',
    available_at: 'fromNow',
    priority: 'integer',
    attempts: 'integer',
    parked: 'flag',
    recovered: 'flag',
    charged: 'flag',
    token: 'id',
    lease_until: 'instant',
    stream: 'name',
    type: 'name',
    owner: 'name',
    key: 'name',
    ordering_key: 'name',
    group_id: 'id',
  },
  outcome: {
    id: 'id',
    finished_at: 'fromNow',
    attempts: 'integer',
    state: 'name',
    stream: 'name',
    type: 'name',
    error_name: 'text',
    error_message: 'text',
    blocks_key: 'name',
  },
  attempt_error: {
    message_id: 'id',
    failed_at: 'fromNow',
    attempt: 'integer',
    instance_id: 'name',
    name: 'text',
    message: 'text',
    stack: 'text',
  },
  nudge: { stream: 'name', ordering_key: 'name' },
  cancel_request: { message_id: 'id' },
  paused_stream: { stream: 'name', paused_at: 'fromNow' },
  instance: { boot_id: 'id', details: 'json' },
  schedule: {
    id: 'name',
    revision: 'id',
    next_run_at: 'instant',
    last_run_at: 'instant',
    last_job_id: 'id',
    enabled: 'flag',
    declared: 'flag',
    skip_if_unfinished: 'flag',
    priority: 'integer',
    misfire_threshold_ms: 'integer',
    misfire: 'name',
    cron: 'text',
    time_zone: 'name',
    job_type: 'name',
    stream: 'name',
    tenant_id: 'name',
    retry: 'json',
    params: 'json',
  },
  subscription: { type: 'name', event: 'name', name: 'name', stream: 'name', priority: 'integer' },
  new_subscriber: { type: 'name', event: 'name', name: 'name', stream: 'name', priority: 'integer' },
  late_delivery: { id: 'id', ordering_key: 'name' },
  event: { id: 'id', checked: 'flag', deliveries: 'integer', delivered_to: 'text' },
  idempotency_key: { id: 'id' },
  throttle: { name: 'name', revision: 'id', rules_revision: 'id', state: 'text' },
  throttle_mark: {
    id: 'id',
    throttle: 'name',
    group_id: 'id',
    marked_at: 'fromNow',
    expires_at: 'fromNow',
    starts: 'integer',
  },
  throttle_rule: { id: 'id', throttle: 'name', group_name: 'name', limits: 'json' },
  job_result: { id: 'id', result: 'json' },
  job_progress: { id: 'id', progress: 'json' },
  workflow_step: {
    id: 'id',
    workflow_id: 'id',
    started_at: 'instant',
    finished_at: 'instant',
    due_at: 'instant',
    position: 'integer',
    attempts: 'integer',
    total: 'integer',
    launched: 'flag',
    fail_fast: 'flag',
    watched: 'flag',
    redo: 'flag',
    name: 'name',
    kind: 'name',
    state: 'name',
    awaits: 'name',
    result: 'json',
    error: 'json',
  },
  workflow_child: {
    id: 'id',
    workflow_id: 'id',
    step_id: 'id',
    ended_at: 'fromNow',
    ordinal: 'integer',
    state: 'name',
    result: 'json',
    error: 'json',
  },
  workflow_signal: {
    id: 'id',
    workflow_id: 'id',
    sent_at: 'fromNow',
    seen: 'flag',
    taken: 'flag',
    name: 'name',
    payload: 'json',
  },
  tally: {
    id: 'id',
    starts_at: 'instant',
    amount: 'integer',
    grain: 'name',
    stream: 'name',
    type: 'name',
    state: 'name',
  },
  tally_cursor: { stream: 'name', counted_until: 'instant', checked_until: 'instant', tended_at: 'fromNow' },
  schema_version: { version: 'integer' },
} as const satisfies Record<string, Record<string, Kind>>;

export type Table = keyof typeof COLUMNS;

/** Some columns of a row of this table. */
export type RowOf<T extends Table> = { readonly [Column in keyof (typeof COLUMNS)[T]]?: Value };

export function kindOf(table: Table, column: string): Kind {
  return (COLUMNS[table] as Record<string, Kind>)[column]!;
}

export function columnsOf(table: Table): string[] {
  return Object.keys(COLUMNS[table]);
}

export function keyOf(table: Table): string {
  return Object.keys(COLUMNS[table])[0]!;
}

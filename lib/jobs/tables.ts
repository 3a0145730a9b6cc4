import type { TableDefinitions } from '../storage/tables';

export const SCHEDULE_TABLES = {
  schedule: {
    columns: {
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
    unindexed: 'priority',
  },
} as const satisfies TableDefinitions;

export const RESULT_TABLES = {
  job_result: { columns: { id: 'id', result: 'json' } },
  job_progress: { columns: { id: 'id', progress: 'json' } },
} as const satisfies TableDefinitions;

declare module '../storage/tables' {
  interface Tables {
    schedule: typeof SCHEDULE_TABLES.schedule;
    job_result: typeof RESULT_TABLES.job_result;
    job_progress: typeof RESULT_TABLES.job_progress;
  }
}

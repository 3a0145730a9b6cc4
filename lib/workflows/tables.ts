import type { TableDefinitions } from '../storage/tables';

export const WORKFLOW_TABLES = {
  workflow_step: {
    columns: {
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
    unindexed: 'started_at',
  },
  workflow_child: {
    columns: {
      id: 'id',
      workflow_id: 'id',
      step_id: 'id',
      ended_at: 'fromNow',
      ordinal: 'integer',
      state: 'name',
      result: 'json',
      error: 'json',
    },
  },
  workflow_signal: {
    columns: {
      id: 'id',
      workflow_id: 'id',
      sent_at: 'fromNow',
      seen: 'flag',
      taken: 'flag',
      name: 'name',
      payload: 'json',
    },
    unindexed: 'sent_at',
    counter: 'position',
  },
  workflow_check: { columns: { id: 'id', step_id: 'id', child_id: 'id' } },
} as const satisfies TableDefinitions;

declare module '../storage/tables' {
  interface Tables {
    workflow_step: typeof WORKFLOW_TABLES.workflow_step;
    workflow_child: typeof WORKFLOW_TABLES.workflow_child;
    workflow_signal: typeof WORKFLOW_TABLES.workflow_signal;
    workflow_check: typeof WORKFLOW_TABLES.workflow_check;
  }
}

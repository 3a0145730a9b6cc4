import type { TableDefinitions } from '../storage/tables';

export const THROTTLE_TABLES = {
  throttle: { columns: { name: 'name', revision: 'id', rules_revision: 'id', state: 'text' }, unindexed: 'revision' },
  throttle_mark: {
    columns: {
      id: 'id',
      throttle: 'name',
      group_id: 'id',
      marked_at: 'fromNow',
      expires_at: 'fromNow',
      starts: 'integer',
    },
  },
  throttle_rule: { columns: { id: 'id', throttle: 'name', group_name: 'name', limits: 'json' } },
} as const satisfies TableDefinitions;

declare module '../storage/tables' {
  interface Tables {
    throttle: typeof THROTTLE_TABLES.throttle;
    throttle_mark: typeof THROTTLE_TABLES.throttle_mark;
    throttle_rule: typeof THROTTLE_TABLES.throttle_rule;
  }
}

import type { StorageExtension } from '../storage/extensions';
import type { TableDefinitions } from '../storage/tables';
import type { FeatureServices, WorkerExtension } from '../worker/extension';
import { inBatches } from '../worker/maintenance-task';
import { UPDATE_EVERY_MS, updateTallies } from './recount';
import { uncount } from './tallies';

const tables = {
  tally: {
    columns: {
      id: 'id',
      starts_at: 'instant',
      amount: 'integer',
      grain: 'name',
      stream: 'name',
      type: 'name',
      state: 'name',
    },
  },
  tally_cursor: {
    columns: { stream: 'name', counted_until: 'instant', checked_until: 'instant', tended_at: 'fromNow' },
  },
} as const satisfies TableDefinitions;

declare module '../storage/tables' {
  interface Tables {
    tally: typeof tables.tally;
    tally_cursor: typeof tables.tally_cursor;
  }
}

const storage: StorageExtension = { tables, onChanges: uncount };

/** One worker counts for all streams, and not just for those that it consumes, since nobody consumes an event's stream. */
function worker({ connections }: FeatureServices): WorkerExtension {
  const run = inBatches(() => updateTallies(connections));
  return { tasks: [{ name: 'count finished messages', every: UPDATE_EVERY_MS, once: 'per schema', run }] };
}

/** Stored counts of finished messages, so that reports need not read the whole history. `tallies.ts` explains them. */
export const tallies = { storage, worker };

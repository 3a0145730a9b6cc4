import type { Change } from '../lifecycle/change';
import type { Connection } from '../storage/connection';
import { flag } from '../storage/sql';

/** A workflow that no worker holds, locked so that none can claim it. */
export interface IdleWorkflow {
  readonly id: string;
  readonly stream: string;
  readonly isDue: 0 | 1;
}

/**
 * Locks those of these workflows that no worker holds. A running workflow is left out. It may be about to wait, so the
 * caller must keep its reason to wake that workflow for later.
 */
export function lockIdle(connection: Connection, ids: readonly string[]): Promise<IdleWorkflow[]> {
  return connection.lock((sql) => ({
    table: 'pending',
    rows: [...new Set(ids)],
    where: 't.token IS NULL',
    columns: { id: 't.id', stream: 't.stream', isDue: flag(`t.available_at <= ${sql.now}`) },
    ifLocked: 'skip',
  }));
}

/** Makes a workflow due now. A workflow that is due already is left alone, so that it keeps its place in line. */
export function wake({ id, isDue }: IdleWorkflow): Change[] {
  return isDue ? [] : [{ kind: 'makeDue', id }];
}

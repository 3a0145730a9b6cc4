// When a child ends, or a workflow is cancelled or deleted, there may be more to do: to wake the parent, or to cancel the
// children. The transaction that ends the message cannot do that. It may be an application's, and must not lock other
// messages. So it only inserts a row into `workflow_check`, which asks a worker to check the step that waits for children.
import type { Change } from '../lifecycle/change';
import type { Connection } from '../storage/connection';
import { selectCommitted } from '../storage/latest';
import { flag } from '../storage/sql';
import { insert, type Write } from '../storage/writes';

/** A row of `workflow_check`. */
export interface CheckRequest {
  readonly id: string;
  readonly stepId: string;
  /** A child whose end has yet to be copied to its row in `workflow_child`, if there is one. */
  readonly childId: string | null;
}

/** The database gives the row its id, so equal requests in one transaction become one row. */
export function requestCheck(stepId: string, childId: string | null = null): Write {
  return insert('workflow_check', { step_id: stepId, child_id: childId });
}

/**
 * The hook for cancels and deletions, which can reach a message that no worker is running. When a child succeeds or fails,
 * its worker knows the step without a read, and makes the request itself.
 */
export async function requestChecks(connection: Connection, changes: readonly Change[]): Promise<Write[]> {
  const ids = changes.flatMap((change) => ('id' in change && cancelsOrDeletes(change) ? change.id : []));
  if (ids.length === 0) return [];
  // Each row is either an open child, or a step that waits for children, whose `stepId` is then its own id. `watched` is
  // tested as a flag, or the planner might read the index of all watched steps.
  const affected = await selectCommitted<{ id: string; stepId: string }>(
    connection,
    (sql) => `SELECT c.id, c.step_id AS "stepId" FROM ${sql.lookup('workflow_child', 'c', 'candidates')}
        WHERE ${sql.among('c.id', 'id', ids)} AND c.state = 'Open'
      UNION ALL SELECT s.id, s.id FROM ${sql.lookup('workflow_step', 's', 'candidates')}
        WHERE ${sql.among('s.workflow_id', 'id', ids)} AND ${flag(`s.watched = '1'`)} = 1`,
  );
  return affected.map(({ id, stepId }) => requestCheck(stepId, id === stepId ? null : id));
}

function cancelsOrDeletes(change: Change): boolean {
  return change.kind === 'finish' ? change.state === 'Cancelled' : ['cancelFinished', 'erase'].includes(change.kind);
}

/** The first requests whose ids are above `after`. */
export function readCheckRequests(connection: Connection, after: string, limit: number): Promise<CheckRequest[]> {
  return connection.select(
    (sql) => `SELECT k.id, k.step_id AS "stepId", k.child_id AS "childId"
      FROM ${sql.lookup('workflow_check', 'k', 'background')}
      WHERE k.id > ${sql.value('id', after)} ORDER BY k.id ${sql.first(limit)}`,
  );
}

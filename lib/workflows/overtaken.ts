import type { Connection } from '../storage/connection';

// A step is overtaken when the function begins another without waiting for it, in answer to some other step's end. After
// `race(ship, timeout)` the function may refund the order while `ship` is still open. A retry must not begin such a step
// afresh by itself. If the function does still need the step, its failure escapes in the next run, and is judged then.

interface Times {
  readonly id: string;
  readonly workflowId: string;
  readonly startedAt: number;
  readonly finishedAt: number | null;
}

/** The ids of the overtaken steps among those of these workflows that still wait. */
export async function findOvertaken(connection: Connection, workflowIds: readonly string[]): Promise<Set<string>> {
  if (workflowIds.length === 0) return new Set();
  const steps = await connection.select<Times>(
    (sql) => `SELECT s.id, s.workflow_id AS "workflowId", ${sql.millis('s.started_at')} AS "startedAt",
        ${sql.millis('s.finished_at')} AS "finishedAt"
      FROM ${sql.lookup('workflow_step', 's')} WHERE ${sql.among('s.workflow_id', 'id', workflowIds)}`,
  );
  const lastStarts = latestOf(steps, ({ startedAt }) => startedAt);
  const lastFollowedEnds = latestOf(steps, ({ workflowId, finishedAt }) =>
    finishedAt !== null && finishedAt <= lastStarts.get(workflowId)! ? finishedAt : -Infinity,
  );
  const overtaken = steps.filter(
    ({ workflowId, startedAt, finishedAt }) => finishedAt === null && startedAt < lastFollowedEnds.get(workflowId)!,
  );
  return new Set(overtaken.map(({ id }) => id));
}

/** By workflow, the latest of some time of its steps. */
function latestOf(steps: readonly Times[], timeOf: (step: Times) => number): Map<string, number> {
  const latest = new Map<string, number>();
  for (const step of steps)
    latest.set(step.workflowId, Math.max(latest.get(step.workflowId) ?? -Infinity, timeOf(step)));
  return latest;
}

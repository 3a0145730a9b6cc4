import type { Connection } from '../storage/connection';

// A step is overtaken when it is still open while the workflow's function, on hearing of another step's end, begins a
// new step. After `race(ship, timeout)` the function may refund the order while `ship` is still open. So a retry of the
// workflow must not begin an overtaken step afresh. If the function does still need the step, the step's failure fails
// the workflow in the next run, and redo.ts decides then whether a retry may begin it afresh.

interface StepTimes {
  readonly id: string;
  readonly workflowId: string;
  readonly startedAt: number;
  readonly finishedAt: number | null;
}

/** The ids of the steps of these workflows that still wait and have been overtaken. */
export async function findOvertaken(connection: Connection, workflowIds: readonly string[]): Promise<Set<string>> {
  if (workflowIds.length === 0) return new Set();
  const steps = await connection.select<StepTimes>(
    (sql) => `SELECT s.id, s.workflow_id AS "workflowId", ${sql.millis('s.started_at')} AS "startedAt",
        ${sql.millis('s.finished_at')} AS "finishedAt"
      FROM ${sql.lookup('workflow_step', 's')} WHERE ${sql.among('s.workflow_id', 'id', workflowIds)}`,
  );
  const lastStarts = latestOf(steps, ({ startedAt }) => startedAt);
  // For each workflow, the last end of a step after which another step began.
  const lastFollowedEnds = latestOf(steps, ({ workflowId, finishedAt }) =>
    finishedAt !== null && finishedAt <= lastStarts.get(workflowId)! ? finishedAt : -Infinity,
  );
  const overtaken = steps.filter(
    ({ workflowId, startedAt, finishedAt }) => finishedAt === null && startedAt < lastFollowedEnds.get(workflowId)!,
  );
  return new Set(overtaken.map(({ id }) => id));
}

/** For each workflow, the latest value that `timeOf` gives for its steps. */
function latestOf(steps: readonly StepTimes[], timeOf: (step: StepTimes) => number): Map<string, number> {
  const latest = new Map<string, number>();
  for (const step of steps)
    latest.set(step.workflowId, Math.max(latest.get(step.workflowId) ?? -Infinity, timeOf(step)));
  return latest;
}

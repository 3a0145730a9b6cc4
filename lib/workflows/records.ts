import type { StepInfo, StepKind } from '../contracts/workflows';
import type { Connection } from '../storage/connection';
import { selectList, type Sql } from '../storage/sql';
import { replace, type Write } from '../storage/writes';

/** A row of `workflow_step`. Instants are by the database's clock, and `result` and `error` are JSON. */
export interface StepRecord {
  readonly id: string;
  readonly workflowId: string;
  readonly name: string;
  readonly kind: StepKind;
  readonly state: StepInfo['state'];
  readonly startedAt: number;
  readonly finishedAt: number | null;
  /** When a sleep ends, a wait for a signal times out, or the next attempt may begin. */
  readonly dueAt: number | null;
  /** Numbers a workflow's steps in the order in which they end, so that a replay resolves them in that order. */
  readonly position: number | null;
  readonly attempts: number;
  /** How many children the step has. */
  readonly total: number;
  /** Whether all of the children have been written. */
  readonly launched: boolean;
  /** Whether the failure of one child cancels the others. */
  readonly failFast: boolean;
  /** Whether workers have yet to act on the end of the children. */
  readonly watched: boolean;
  /** Whether the step begins afresh if an operator retries the workflow. */
  readonly redo: boolean;
  /** The name of the step's signal, or the type of its children. */
  readonly awaits: string | null;
  readonly result: string | null;
  readonly error: string | null;
}

/** The stored steps of a workflow, and the database's time when they were read. */
export interface History {
  readonly now: number;
  readonly steps: readonly StepRecord[];
}

export function writeStep(step: StepRecord): Write {
  const { workflowId, startedAt, finishedAt, dueAt, failFast, ...same } = step;
  return replace('workflow_step', {
    ...same,
    started_at: startedAt,
    finished_at: finishedAt,
    due_at: dueAt,
    workflow_id: workflowId,
    fail_fast: failFast,
  });
}

export async function readHistories(connection: Connection, ids: readonly string[]): Promise<Map<string, History>> {
  // The outer join gives a row with the time even if there are no steps. The ids are tested in a derived table, since
  // SQL Server may find no index seek for a subquery in an outer join's condition.
  const rows = await connection.select<StepRecord & { now: number }>(
    (sql) => `SELECT ${selectList({ ...columnsOf(sql), now: sql.millis(sql.now) })}
      FROM (SELECT 1 AS one) clock LEFT JOIN (
        SELECT w.* FROM ${sql.lookup('workflow_step', 'w')} WHERE ${sql.among('w.workflow_id', 'id', ids)}) s ON 1 = 1`,
  );
  const histories = new Map(ids.map((id) => [id, { now: rows[0]!.now, steps: [] as StepRecord[] }]));
  for (const { now, ...step } of rows) histories.get(step.workflowId)?.steps.push(step);
  return histories;
}

function columnsOf(sql: Sql): Record<keyof StepRecord, string> {
  return {
    id: 's.id',
    workflowId: 's.workflow_id',
    name: 's.name',
    kind: 's.kind',
    state: 's.state',
    startedAt: sql.millis('s.started_at'),
    finishedAt: sql.millis('s.finished_at'),
    dueAt: sql.millis('s.due_at'),
    position: 's.position',
    attempts: 's.attempts',
    total: 's.total',
    awaits: 's.awaits',
    launched: 's.launched',
    failFast: 's.fail_fast',
    watched: 's.watched',
    redo: 's.redo',
    result: sql.json('s.result'),
    error: sql.json('s.error'),
  };
}

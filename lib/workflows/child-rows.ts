import type { ErrorInfo } from '../contracts/error-info';
import type { FinalState } from '../contracts/message';
import type { Connection } from '../storage/connection';
import type { Sql } from '../storage/sql';
import type { RowOf } from '../storage/tables';
import { NOW, update, type Write } from '../storage/writes';

/** A row of `workflow_child`. A child that was deleted counts as Cancelled. */
export interface ChildRow {
  readonly id: string;
  /** The index of the child's item in the step's list. */
  readonly ordinal: number;
  readonly state: FinalState | 'Open';
  readonly endedAt: number | null;
  readonly result: string | null;
  readonly error: string | null;
}

/** Identifies a step. The index of children needs both ids. */
export interface StepRef {
  readonly id: string;
  readonly workflowId: string;
}

/**
 * SQL conditions on a child `c`. They are written as ranges over the alphabetical order of the states: Cancelled,
 * Failed, Open, Succeeded. With an equality, the ORDER BY in `anyChild` would mean nothing, and a planner that expects
 * an early match would scan the whole table for it instead of using the index.
 */
export const IS_OPEN = `c.state >= 'Open' AND c.state < 'Succeeded'`;
export const IS_FAILURE = `c.state < 'Open'`;

const isOpen = (): string => `t.state = 'Open'`;

/**
 * Records a child's end. The write applies only to a row that is still Open, so nothing can change what a replay gets
 * for a step that has ended.
 */
export function childEnded(id: string, state: FinalState, result: string | null, error: ErrorInfo | null): Write {
  const row: RowOf<'workflow_child'> = { id, state, ended_at: NOW, result, error: error && JSON.stringify(error) };
  return { action: 'update', table: 'workflow_child', rows: [row], where: isOpen };
}

/** Makes the row of a child that is retried Open again, so that `childEnded` records its next end. */
export function childReopened(id: string): Write {
  return update('workflow_child', { id, state: 'Open', ended_at: null, result: null, error: null });
}

/** The FROM and WHERE clauses that select a step's children as `c`. The two ids are SQL expressions. */
export function childrenOf(sql: Sql, workflowId: string, stepId: string): string {
  return `FROM ${sql.lookup('workflow_child', 'c')} WHERE c.workflow_id = ${workflowId} AND c.step_id = ${stepId}`;
}

export function childrenOfStep(sql: Sql, { id, workflowId }: StepRef): string {
  return childrenOf(sql, sql.value('id', workflowId), sql.value('id', id));
}

/**
 * A SQL condition that any of these children meets `condition`. It avoids EXISTS, for which the planner may scan the
 * whole table.
 */
export function anyChild(sql: Sql, children: string, condition: string): string {
  return `(SELECT c.state ${children} AND ${condition} ORDER BY c.state ${sql.first(1)}) IS NOT NULL`;
}

export async function hasOpenChild(connection: Connection, step: StepRef): Promise<boolean> {
  const rows = await connection.select(
    (sql) => `SELECT c.state ${childrenOfStep(sql, step)} AND ${IS_OPEN} ORDER BY c.state ${sql.first(1)}`,
  );
  return rows.length > 0;
}

/** Reads all children of a step, in the order of their items. */
export async function readChildren(connection: Connection, step: StepRef): Promise<ChildRow[]> {
  const rows = await connection.select<ChildRow>(
    (sql) => `SELECT c.id, c.ordinal, c.state, ${sql.millis('c.ended_at')} AS "endedAt",
      ${sql.json('c.result')} AS result, ${sql.json('c.error')} AS error ${childrenOfStep(sql, step)}`,
  );
  return rows.sort((a, b) => a.ordinal - b.ordinal);
}

export async function orderingKeyOf(connection: Connection, workflowId: string): Promise<string | null | undefined> {
  const [body] = await connection.select<{ orderingKey: string | null }>(
    (sql) => `SELECT b.ordering_key AS "orderingKey" FROM ${sql.lookup('body', 'b')}
      WHERE b.id = ${sql.value('id', workflowId)}`,
  );
  return body?.orderingKey;
}

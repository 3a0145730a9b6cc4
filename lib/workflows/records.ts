import type { StepInfo, StepKind } from '../contracts/workflows';
import type { Connection } from '../storage/connection';
import { selectList, type Sql } from '../storage/sql';
import { replace, type Write } from '../storage/writes';
import { BatchQueue } from '../support/batch-queue';

/** A row of `workflow_step`. Instants are by the database's clock, and `result` and `error` are JSON. */
export interface StepRecord {
  readonly id: string;
  readonly workflowId: string;
  readonly name: string;
  readonly kind: StepKind;
  readonly state: StepInfo['state'];
  readonly startedAt: number;
  readonly finishedAt: number | null;
  readonly dueAt: number | null;
  readonly position: number | null;
  readonly attempts: number;
  readonly total: number;
  readonly launched: boolean;
  readonly failFast: boolean;
  readonly watched: boolean;
  readonly redo: boolean;
  readonly awaits: string | null;
  readonly result: string | null;
  readonly error: string | null;
}

/** The steps of a workflow, and the database's time as they were read. */
export interface History {
  readonly now: number;
  readonly steps: readonly StepRecord[];
}

/** Few, since one workflow's steps may be many. */
const MAX_BATCH = 100;

export function writeStep(step: StepRecord): Write {
  const { workflowId, startedAt, finishedAt, dueAt, failFast, ...same } = step;
  const times = { started_at: startedAt, finished_at: finishedAt, due_at: dueAt };
  return replace('workflow_step', { ...same, ...times, workflow_id: workflowId, fail_fast: failFast });
}

export async function readHistories(connection: Connection, ids: readonly string[]): Promise<Map<string, History>> {
  // The ids stand in a derived table, since SQL Server may find no seek for a subquery in an outer join's condition.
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
    ...{ id: 's.id', workflowId: 's.workflow_id', name: 's.name', kind: 's.kind', state: 's.state' },
    ...{
      startedAt: sql.millis('s.started_at'),
      finishedAt: sql.millis('s.finished_at'),
      dueAt: sql.millis('s.due_at'),
    },
    ...{ position: 's.position', attempts: 's.attempts', total: 's.total', awaits: 's.awaits' },
    ...{ launched: 's.launched', failFast: 's.fail_fast', watched: 's.watched', redo: 's.redo' },
    ...{ result: sql.json('s.result'), error: sql.json('s.error') },
  };
}

interface HistoryRequest {
  readonly id: string;
  resolve(history: History): void;
  reject(error: unknown): void;
}

/** Reads the steps of the workflows that start at about the same time in one statement. */
export class HistoryReader {
  private readonly queue = new BatchQueue<HistoryRequest>({ maxCount: MAX_BATCH }, async (batch) => {
    // The next batch does not wait for this one, which may hold a workflow with a very long history.
    void this.readBatch(batch);
  });

  constructor(private readonly connection: Connection) {}

  read(id: string): Promise<History> {
    return new Promise((resolve, reject) => this.queue.add({ id, resolve, reject }));
  }

  private async readBatch(batch: readonly HistoryRequest[]): Promise<void> {
    try {
      const ids = batch.map(({ id }) => id);
      const histories = await readHistories(this.connection, ids);
      for (const { id, resolve } of batch) resolve(histories.get(id)!);
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
  }
}

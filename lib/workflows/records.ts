import type { StepInfo, StepKind } from '../contracts/workflows';
import type { Connection, Write } from '../storage/dialect';
import { selectList, type Sql } from '../storage/sql';
import { replace } from '../storage/writer';
import { setImmediate } from '../support/timers';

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
        SELECT w.* FROM ${sql.lookup('workflow_step', 'w', 'committed')} WHERE ${sql.among('w.workflow_id', 'id', ids)}) s ON 1 = 1`,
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

/** Reads the steps of the workflows that start in one turn of the event loop together. */
export class HistoryReader {
  private next: { ids: string[]; histories: Promise<Map<string, History>> } | undefined;

  constructor(private readonly connection: Connection) {}

  async read(id: string): Promise<History> {
    if (!this.next || this.next.ids.length >= MAX_BATCH) {
      const ids: string[] = [];
      const histories = new Promise<void>((resolve) => setImmediate(resolve)).then(() => {
        if (this.next?.ids === ids) this.next = undefined;
        return readHistories(this.connection, ids);
      });
      this.next = { ids, histories };
    }
    this.next.ids.push(id);
    return (await this.next.histories).get(id)!;
  }
}

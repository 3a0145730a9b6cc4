import type { MessageSummary, Wait } from '../admin/message-contract';
import type { ErrorInfo } from '../contracts/error-info';
import type { Progress } from '../contracts/handler';
import type { MessageState } from '../contracts/message';
import type { JobDetails, SignalInfo, StepInfo } from '../contracts/workflows';
import type { Connection } from '../storage/connection';
import { countOf, flag, selectList } from '../storage/sql';
import type { Table } from '../storage/tables';
import { parseJson } from '../support/json';
import { compare } from '../support/text';
import { childrenOf } from './child-rows';
import { readHistories, type StepRecord } from './records';

const MAX_SIGNALS = 100;
const MAX_CHILD_IDS = 20;

/** Which tables of workflows have rows for a message. */
interface RelatedRows {
  readonly parentId: string | null;
  readonly hasSteps: 0 | 1;
  readonly hasSignals: 0 | 1;
}

/** Reads a message's parent, steps and signals. A message that is not a workflow costs only one statement. */
export async function readWorkflowDetails(
  connection: Connection,
  { id, state }: { id: string; state: MessageState },
): Promise<JobDetails> {
  const [related] = await connection.select<RelatedRows>((sql) => {
    const read = (column: string, table: Table, by = 'id'): string =>
      `(SELECT ${column} FROM ${sql.lookup(table, 'x', 'background')} WHERE x.${by} = ${sql.value('id', id)} ORDER BY x.${by} ${sql.first(1)})`;
    const has = (table: Table): string => flag(`${read('x.workflow_id', table, 'workflow_id')} IS NOT NULL`);
    const columns: Record<keyof RelatedRows, string> = {
      parentId: read('x.workflow_id', 'workflow_child'),
      hasSteps: has('workflow_step'),
      hasSignals: has('workflow_signal'),
    };
    return `SELECT ${selectList(columns)}`;
  });
  const { parentId, hasSteps, hasSignals } = related!;
  const steps = hasSteps ? await readSteps(connection, id) : undefined;
  const waiting = steps?.filter((step) => step.state === 'Waiting') ?? [];
  const maps = state === 'New' || state === 'InProgress' ? waiting.filter(({ kind }) => kind === 'map') : [];
  const progress = maps.length > 0 ? progressOf(maps) : undefined;
  return {
    ...(progress && { progress }),
    ...(parentId && { parentId }),
    ...(steps && { steps }),
    ...(state === 'New' && waiting.length > 0 && { waitingFor: waiting }),
    ...(hasSignals && { signals: await readSignals(connection, id) }),
  };
}

/** Adds `waitingFor` to each workflow that waits: its waiting steps, in the order in which they began. */
export async function withWaits(connection: Connection, messages: MessageSummary[]): Promise<MessageSummary[]> {
  const ids = messages.flatMap(({ id, delayed }) => (delayed ? id : []));
  if (ids.length === 0) return messages;
  const steps = await connection.select<Pick<StepRecord, 'workflowId' | 'name' | 'kind' | 'awaits' | 'dueAt'>>(
    (sql) => `SELECT w.workflow_id AS "workflowId", w.name, w.kind, w.awaits, ${sql.millis('w.due_at')} AS "dueAt"
      FROM ${sql.lookup('workflow_step', 'w', 'background')}
      WHERE ${sql.among('w.workflow_id', 'id', ids)} AND w.state = 'Waiting' ORDER BY w.id`,
  );
  const waits = new Map<string, Wait[]>();
  for (const { workflowId, name, kind, awaits, dueAt } of steps) {
    if (!waits.has(workflowId)) waits.set(workflowId, []);
    const more = { ...(kind === 'waitFor' && { signal: awaits! }), ...(dueAt !== null && { until: new Date(dueAt) }) };
    waits.get(workflowId)!.push({ name, kind, ...more });
  }
  return messages.map((message) =>
    waits.has(message.id) ? { ...message, waitingFor: waits.get(message.id) } : message,
  );
}

function progressOf(maps: readonly StepInfo[]): Progress {
  return {
    done: maps.reduce((sum, { children }) => sum + children!.succeeded + children!.failed, 0),
    total: maps.reduce((sum, { children }) => sum + children!.total, 0),
  };
}

async function readSteps(connection: Connection, id: string): Promise<StepInfo[]> {
  const records = [...(await readHistories(connection, [id])).get(id)!.steps].sort((a, b) => compare(a.id, b.id));
  const parents = records.flatMap((record) => (record.total > 0 ? record.id : []));
  const counts = parents.length > 0 ? await readChildCounts(connection, id, parents) : undefined;
  return records.map((record) => toInfo(record, counts?.get(record.id)));
}

type ChildCounts = { succeeded: number; failed: number; ids: string[] };

/** Counts the ended children of each step, and lists the ids of a few: the failed first, and the succeeded last. */
async function readChildCounts(
  connection: Connection,
  workflowId: string,
  stepIds: string[],
): Promise<Map<string, ChildCounts>> {
  const rows = await connection.select<{ stepId: string; succeeded: number; failed: number }>(
    (sql) => `SELECT c.step_id AS "stepId", ${countOf(`c.state = 'Succeeded'`)} AS succeeded,
        ${countOf(`c.state IN ('Cancelled', 'Failed')`)} AS failed
      FROM ${sql.lookup('workflow_child', 'c')} WHERE c.workflow_id = ${sql.value('id', workflowId)} GROUP BY c.step_id`,
  );
  const counts = new Map(rows.map(({ stepId, ...row }): [string, ChildCounts] => [stepId, { ...row, ids: [] }]));
  const rank = `CASE c.state WHEN 'Failed' THEN 0 WHEN 'Succeeded' THEN 2 ELSE 1 END`;
  const firsts = await connection.select<{ stepId: string; id: string }>((sql) => {
    const firstsOf = (stepId: string): string =>
      `SELECT c.step_id AS "stepId", c.id, c.ordinal, ${rank} AS place ${childrenOf(sql, sql.value('id', workflowId), stepId)}
        ORDER BY ${rank}, c.ordinal ${sql.first(MAX_CHILD_IDS)}`;
    return `SELECT f."stepId", f.id FROM (${sql.forEach('id', stepIds, firstsOf)}) f ORDER BY f.place, f.ordinal`;
  });
  for (const { stepId, id } of firsts) counts.get(stepId)?.ids.push(id);
  return counts;
}

function toInfo(record: StepRecord, counts: ChildCounts = { succeeded: 0, failed: 0, ids: [] }): StepInfo {
  const { name, kind, state, awaits, total, finishedAt, dueAt, result, error } = record;
  return {
    name,
    kind,
    state,
    startedAt: new Date(record.startedAt),
    attempts: kind === 'step' ? record.attempts : 0,
    ...(finishedAt !== null && { finishedAt: new Date(finishedAt) }),
    ...(dueAt !== null && { until: new Date(dueAt) }),
    ...(kind === 'waitFor' && { signal: awaits! }),
    // Taking a signal counts as an attempt, so a wait that has ended with no attempt has timed out.
    ...(kind === 'waitFor' && state === 'Succeeded' && record.attempts === 0 && { timedOut: true }),
    ...(state === 'Succeeded' && result !== null && { result: parseJson(result) }),
    ...(error !== null && { error: parseJson(error) as ErrorInfo }),
    ...((kind === 'run' || kind === 'map') && { children: { type: awaits!, total, ...counts } }),
  };
}

async function readSignals(connection: Connection, id: string): Promise<SignalInfo[]> {
  const rows = await connection.select<{ name: string; payload: string | null; sentAt: number; taken: boolean }>(
    (sql) => `SELECT g.name, ${sql.json('g.payload')} AS payload, ${sql.millis('g.sent_at')} AS "sentAt", g.taken
      FROM ${sql.lookup('workflow_signal', 'g', 'background')} WHERE g.workflow_id = ${sql.value('id', id)}
      ORDER BY g.position DESC ${sql.first(MAX_SIGNALS)}`,
  );
  return rows.reverse().map(({ name, payload, sentAt, taken }) => ({
    name,
    payload: parseJson(payload),
    sentAt: new Date(sentAt),
    received: taken,
  }));
}

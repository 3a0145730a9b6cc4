import { MessagingError } from '../contracts/errors';
import { retry, type Enqueued } from '../lifecycle/retry';
import type { Connection } from '../storage/connection';
import { asEnqueued, lockFinished, lockUnfinished } from '../storage/locks';
import type { ClaimRef } from '../storage/records';
import { writeWhileClaimed } from '../storage/write-while-claimed';
import { update } from '../storage/writes';
import { childReopened, type ChildRow, type StepRef } from './child-rows';
import { noteOf, type FailureNote } from './failure-notes';
import type { StepRecord } from './records';
import { Resumption } from './resume';

/** What is left to do once children have been revived. */
export interface Revived {
  /** The streams of the revived children, which the caller must announce. */
  readonly streams: readonly string[];
  /** The children that retention or an operator has removed. */
  readonly gone: readonly ChildRow[];
}

/**
 * Reads a step's state and note from the database. A run that begins the step afresh has replaced both in its memory.
 */
export async function readStoredStep(
  connection: Connection,
  { id }: StepRef,
): Promise<{ state: StepRecord['state']; note: FailureNote | undefined }> {
  const [step] = await connection.select<Pick<StepRecord, 'state' | 'result'>>(
    (sql) => `SELECT s.state, ${sql.json('s.result')} AS result FROM ${sql.lookup('workflow_step', 's')}
      WHERE s.id = ${sql.value('id', id)}`,
  );
  return { state: step?.state ?? 'Waiting', note: step && noteOf(step) };
}

/**
 * Retries children that did not succeed, under their own ids and with a new budget of attempts. It must be called in a
 * transaction. A child that has been retried already is left to go on, and a child workflow that cannot resume keeps
 * its failure. Resolves with undefined, and changes nothing, if the claim on the parent is lost.
 */
export async function reviveChildren(
  connection: Connection,
  claim: ClaimRef,
  children: readonly ChildRow[],
): Promise<Revived | undefined> {
  const rows = children.map(({ id }) => id);
  // The lock makes the settlement of a running child wait until the child's row in `workflow_child` is Open again.
  const unfinished = await lockUnfinished(connection, () => ({ rows, ifLocked: 'wait' }));
  const finished = await lockFinished<Enqueued>(connection, (sql) => ({
    rows,
    columns: asEnqueued(sql),
    ifLocked: 'wait',
  }));
  const stored = await connection.select<{ id: string; result: string | null }>(
    (sql) => `SELECT b.id, ${sql.json('r.result')} AS result FROM ${sql.lookup('body', 'b')}
      LEFT JOIN ${sql.lookup('job_result', 'r')} ON r.id = b.id WHERE ${sql.among('b.id', 'id', rows)}`,
  );
  const locked = new Set([...unfinished, ...finished].map(({ id }) => id));
  if (stored.some(({ id }) => !locked.has(id)))
    throw new MessagingError(`A child of the workflow ${claim.id} was being retried by someone else at the same time.`);

  const results = new Map(stored.map(({ id, result }) => [id, result]));
  const outcomes = new Map(finished.map((message) => [message.id, message]));
  // The children are retried in the order of their items, so that those with the same ordering key run in that order.
  const ended = rows.flatMap((id) => outcomes.get(id) ?? []);
  const failed = ended.filter(({ state }) => state !== 'Succeeded');
  const resumption = new Resumption(connection);
  await resumption.read(failed.map(({ id }) => id));
  const revived = failed.filter(({ id }) => !resumption.refusalOf(id));
  const writes = [
    ...[...unfinished, ...revived].map(({ id }) => childReopened(id)),
    ...ended.flatMap(({ id, state }) =>
      state === 'Succeeded'
        ? update('workflow_child', { id, state, result: results.get(id) ?? null, error: null })
        : [],
    ),
    ...(await resumption.writesFor(revived.map(({ id }) => id))),
  ];
  const [isClaimed] = await writeWhileClaimed(connection, [{ claim, changes: revived.flatMap(retry), writes }]);
  if (!isClaimed) return undefined;
  return { streams: revived.map(({ stream }) => stream), gone: children.filter(({ id }) => !locked.has(id)) };
}

import type { SkipCode } from '../contracts/workflows';
import { textIn } from '../enqueue/extras';
import type { FinalState } from '../contracts/message';
import type { Connection } from '../storage/connection';
import { writeRows } from '../storage/write-rows';
import { update } from '../storage/writes';
import { childReopened } from './child-rows';
import { findOvertaken } from './overtaken';
import type { StepRecord } from './records';
import { Resumption } from './resume';
import { lockResting } from './wake';

// Decides which messages of an operator's retry may run again. A child may only while its parent would use the new
// result: the parent still waits for it, or has failed because of it and can be retried too. The parent's record of the
// child is then opened again, so that the parent adopts the child's next end.
//
// The parent must not read that record meanwhile. A parent that waits is locked, so no worker can claim it. A parent that
// has ended is not locked, since another operator's retry would then skip it. Its step is locked instead, which that
// retry has to write, and so waits for.

type ParentStep = Pick<StepRecord, 'id' | 'state' | 'redo' | 'failFast' | 'total'>;

/** The workflow of a child. */
interface Parent {
  readonly id: string;
  readonly state: FinalState | 'waits' | 'busy' | 'gone';
  /** Undefined for a child that a worker of schema version 2 has replaced, which took it out of its step. */
  readonly step: ParentStep | undefined;
}

/**
 * Call it in the transaction that has locked these Failed and Cancelled messages. It resolves with those that must be
 * skipped, and prepares the records of workflows for the retry of all others.
 */
export async function reviewRetry(connection: Connection, ids: readonly string[]): Promise<Map<string, SkipCode>> {
  const family = new Family(connection, ids);
  await family.read();
  const skipped = new Map<string, SkipCode>();
  for (const id of ids) {
    const refusal = family.refusalOf(id);
    if (refusal) skipped.set(id, refusal);
  }
  const retried = ids.filter((id) => !skipped.has(id));
  const reopened = retried.flatMap((id) => {
    const step = family.parents.get(id)?.step;
    // Only a watched step hears of a child that is cancelled or deleted.
    return step ? [childReopened(id), update('workflow_step', { id: step.id, watched: true })] : [];
  });
  // Two writes, since both may change the same step.
  await writeRows(connection, reopened);
  await writeRows(connection, await family.resumption.writesFor(retried));
  return skipped;
}

/** The messages of one retry, and the workflows above them. */
class Family {
  /** By child. */
  readonly parents = new Map<string, Parent>();
  readonly resumption: Resumption;
  private readonly asked: ReadonlySet<string>;
  private readonly orphans = new Set<string>();
  private overtakenSteps: ReadonlySet<string> = new Set();

  constructor(
    private readonly connection: Connection,
    ids: readonly string[],
  ) {
    this.asked = new Set(ids);
    this.resumption = new Resumption(connection);
  }

  /** Goes up for as long as the parents are Failed or Cancelled themselves. */
  async read(): Promise<void> {
    const stopped = new Set(this.asked);
    for (let level = [...stopped]; level.length > 0;) {
      const parents = await this.readParents(level);
      level = [];
      for (const { id, state } of parents) {
        if ((state !== 'Failed' && state !== 'Cancelled') || stopped.has(id)) continue;
        stopped.add(id);
        level.push(id);
      }
    }
    await this.resumption.read(stopped);
    const waiting = [...this.parents.values()].flatMap(({ id, step }) => (step?.state === 'Waiting' ? id : []));
    this.overtakenSteps = await findOvertaken(this.connection, [...new Set(waiting)]);
  }

  refusalOf(id: string): SkipCode | undefined {
    return this.resumption.refusalOf(id) ?? this.refusalOfParent(id);
  }

  private refusalOfParent(id: string): SkipCode | undefined {
    const parent = this.parents.get(id);
    if (!parent) return this.orphans.has(id) ? 'parentRemoved' : undefined;
    const { state, step } = parent;
    if (state === 'gone') return 'parentRemoved';
    if (!step) return 'replaced';
    if (state === 'busy') return 'parentBusy';
    const awaitsRetry = state !== 'Succeeded' && this.resumption.beginsAfresh(step);
    if (step.state !== 'Waiting' && !awaitsRetry) return 'handledByParent';
    if (this.overtakenSteps.has(step.id) && !awaitsRetry) return 'parentMovedOn';

    if (state === 'Failed' || state === 'Cancelled') {
      const own = this.resumption.refusalOf(parent.id);
      if (own) return own === 'compensated' || own === 'maybeCompensated' ? 'handledByParent' : own;
      const above = this.refusalOfParent(parent.id);
      if (above || this.asked.has(parent.id)) return above;
      if (state === 'Cancelled' || this.isAboutToBeHandled(parent.id)) return 'retryParent';
    }
    // The failure has set off the cancel of the step's other children, which would reach this one too.
    const cancelsChildren = !awaitsRetry && step.failFast && step.total > 1;
    if (!cancelsChildren) return undefined;
    return state === 'Succeeded' ? 'handledByParent' : 'retryParent';
  }

  /** Whether a workflow above this Failed one has yet to hear of that failure, and will go on with it. */
  private isAboutToBeHandled(id: string): boolean {
    const parent = this.parents.get(id);
    return parent?.state === 'waits' && !parent.step!.redo;
  }

  private async readParents(ids: readonly string[]): Promise<Parent[]> {
    const { connection } = this;
    const rows = await connection.select<{
      id: string;
      extras: string | null;
      parentId: string | null;
      stepId: string;
    }>(
      (sql) => `SELECT b.id, ${sql.json('b.extras')} AS extras, c.workflow_id AS "parentId", c.step_id AS "stepId"
        FROM ${sql.lookup('body', 'b')} LEFT JOIN ${sql.lookup('workflow_child', 'c')} ON c.id = b.id
        WHERE ${sql.among('b.id', 'id', ids)} AND b.extras IS NOT NULL`,
    );
    for (const { id, extras, parentId } of rows) if (parentId === null && textIn(extras, 'step')) this.orphans.add(id);
    const children = rows.filter(({ parentId }) => parentId !== null);
    if (children.length === 0) return [];

    const steps = await connection.lock<ParentStep>(() => ({
      table: 'workflow_step',
      rows: [...new Set(children.map(({ stepId }) => stepId))].sort(),
      columns: { id: 't.id', state: 't.state', redo: 't.redo', failFast: 't.fail_fast', total: 't.total' },
      ifLocked: 'wait',
    }));
    const stepsById = new Map(steps.map((step) => [step.id, step]));
    const states = await readStates(connection, [...new Set(children.map(({ parentId }) => parentId!))]);
    return children.map(({ id, parentId, stepId }) => {
      const parent = { id: parentId!, state: states.get(parentId!) ?? 'gone', step: stepsById.get(stepId) };
      this.parents.set(id, parent);
      return parent;
    });
  }
}

/** Locks the workflows that wait. Those that are gone are left out. */
async function readStates(connection: Connection, ids: readonly string[]): Promise<Map<string, Parent['state']>> {
  const resting = new Set((await lockResting(connection, ids)).map(({ id }) => id));
  const rows = await connection.select<{ id: string; state: FinalState | null }>(
    (sql) => `SELECT b.id, o.state FROM ${sql.lookup('body', 'b', 'candidates')}
      LEFT JOIN ${sql.lookup('outcome', 'o', 'candidates')} ON o.id = b.id WHERE ${sql.among('b.id', 'id', ids)}`,
  );
  return new Map(rows.map(({ id, state }) => [id, resting.has(id) ? 'waits' : (state ?? 'busy')]));
}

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
import { lockIdle } from './wake';

// Decides which messages of an operator's retry may run again. A child may run again only while its parent would use
// the new result: the parent still waits for the child, or has failed because of the child and can be retried too. The
// child's row in `workflow_child` is then made Open again, so that the parent takes the child's next end.
//
// The parent must not read that row meanwhile. A parent that waits is locked, so no worker can claim it. A parent that
// has ended is not locked, since another operator's retry would then skip the parent. Its step is locked instead. The
// other retry has to write that step, and so waits for this transaction.

type ParentStep = Pick<StepRecord, 'id' | 'state' | 'redo' | 'failFast' | 'total'>;

/** The workflow of a child. */
interface Parent {
  readonly id: string;
  /**
   * An unfinished parent is `idle` if this transaction has locked it, and `busy` if a worker or another lock holds it.
   */
  readonly state: FinalState | 'idle' | 'busy' | 'gone';
  /**
   * Undefined if a worker of schema version 2 has replaced the child with a new message, which took it out of its step.
   */
  readonly step: ParentStep | undefined;
}

/**
 * Resolves with the messages that the retry must skip, each with its reason, and updates the tables of workflows for
 * the retry of all others. Call this in the transaction that has locked these Failed and Cancelled messages.
 */
export async function reviewRetry(connection: Connection, ids: readonly string[]): Promise<Map<string, SkipCode>> {
  const ancestry = new Ancestry(connection, ids);
  await ancestry.read();
  const skipped = new Map<string, SkipCode>();
  for (const id of ids) {
    const refusal = ancestry.refusalOf(id);
    if (refusal) skipped.set(id, refusal);
  }
  const retried = ids.filter((id) => !skipped.has(id));
  const reopened = retried.flatMap((id) => {
    const step = ancestry.parents.get(id)?.step;
    // The step is watched again, since only a watched step hears of a child that is cancelled or deleted.
    return step ? [childReopened(id), update('workflow_step', { id: step.id, watched: true })] : [];
  });
  // These are two calls, since both lists of writes may change the same step.
  await writeRows(connection, reopened);
  await writeRows(connection, await ancestry.resumption.writesFor(retried));
  return skipped;
}

/** The messages of one retry, and the workflows that are their ancestors. */
class Ancestry {
  /** The parent of each child, by the child's id. */
  readonly parents = new Map<string, Parent>();
  readonly resumption: Resumption;
  private readonly asked: ReadonlySet<string>;
  /** The children whose row in `workflow_child` has been removed together with their parent. */
  private readonly orphans = new Set<string>();
  private overtakenSteps: ReadonlySet<string> = new Set();

  constructor(
    private readonly connection: Connection,
    ids: readonly string[],
  ) {
    this.asked = new Set(ids);
    this.resumption = new Resumption(connection);
  }

  /** Reads the parents, and their parents in turn for as long as they are Failed or Cancelled themselves. */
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
    // The child's failure has set off the cancel of the step's other children, which would reach the retried child too.
    const cancelsChildren = !awaitsRetry && step.failFast && step.total > 1;
    if (!cancelsChildren) return undefined;
    return state === 'Succeeded' ? 'handledByParent' : 'retryParent';
  }

  /**
   * Whether the parent of this Failed workflow has yet to hear of the failure, and will then go on with that failure.
   */
  private isAboutToBeHandled(id: string): boolean {
    const parent = this.parents.get(id);
    return parent?.state === 'idle' && !parent.step!.redo;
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

/** Reads the state of each workflow, and locks those that are idle. Workflows that are gone are left out. */
async function readStates(connection: Connection, ids: readonly string[]): Promise<Map<string, Parent['state']>> {
  const idle = new Set((await lockIdle(connection, ids)).map(({ id }) => id));
  const rows = await connection.select<{ id: string; state: FinalState | null }>(
    (sql) => `SELECT b.id, o.state FROM ${sql.lookup('body', 'b', 'candidates')}
      LEFT JOIN ${sql.lookup('outcome', 'o', 'candidates')} ON o.id = b.id WHERE ${sql.among('b.id', 'id', ids)}`,
  );
  return new Map(rows.map(({ id, state }) => [id, idle.has(id) ? 'idle' : (state ?? 'busy')]));
}

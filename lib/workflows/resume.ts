import type { SkipCode } from '../contracts/workflows';
import { seemsGone } from '../storage/attachments';
import { readClock } from '../storage/clock';
import type { Connection } from '../storage/connection';
import { hasEnded } from '../storage/locks';
import { flag, selectList } from '../storage/sql';
import type { Write } from '../storage/writes';
import { slices } from '../support/batch-queue';
import { anyChild, childrenOf, IS_FAILURE, IS_OPEN } from './child-rows';
import { maybeCompensatedSteps, hasUncheckedRedo, markStep, noteOf } from './failure-notes';
import { findOvertaken } from './overtaken';
import { readHistories, type StepRecord } from './records';

const BATCH = 1000;

/** A step that has not succeeded. */
interface UnsuccessfulStep extends Pick<StepRecord, 'id' | 'workflowId' | 'state' | 'redo' | 'result' | 'finishedAt'> {
  /**
   * For a step that waits: whether a child has ended without success. The workflow's function has not heard of that
   * yet.
   */
  readonly hasFailedChild: 0 | 1;
}

/**
 * Finds out whether Failed or Cancelled workflows can resume without repeating work that has committed. A message that
 * is not a workflow has no steps, so it always can.
 */
export class Resumption {
  private readonly refusals = new Map<string, SkipCode>();
  /** The steps that have not succeeded, by the id of each message that has been read. */
  private readonly steps = new Map<string, UnsuccessfulStep[]>();
  /** The ids of the steps whose `redo` must be ignored. See `maybeCompensatedSteps`. */
  private readonly maybeCompensated = new Set<string>();

  constructor(private readonly connection: Connection) {}

  /** Reads these messages, and the child workflows that their retry would revive, to any depth. */
  async read(ids: Iterable<string>): Promise<void> {
    const unread = [...new Set(ids)].filter((id) => !this.steps.has(id));
    for (const id of unread) this.steps.set(id, []);
    for (const batch of slices(unread, BATCH)) {
      const steps = await this.readSteps(batch);
      for (const step of steps) this.steps.get(step.workflowId)?.push(step);
      await this.checkOwnSteps(steps);
      await this.checkChildren(steps.filter((step) => step.state === 'Failed' && this.beginsAfresh(step)));
    }
  }

  /** Why a message that has been read must not be retried, if there is a reason. */
  refusalOf(id: string): SkipCode | undefined {
    return this.refusals.get(id);
  }

  /** Whether a retry of the step's workflow begins the step afresh. The workflow must have been read. */
  beginsAfresh({ id, redo }: Pick<StepRecord, 'id' | 'redo'>): boolean {
    return redo && !this.maybeCompensated.has(id);
  }

  /** The writes that must commit with the retry of these messages. The next run of each then revives its children. */
  async writesFor(ids: readonly string[]): Promise<Write[]> {
    const open = ids.flatMap((id) => this.steps.get(id)!);
    const withFailedChild = new Set(
      open.flatMap(({ workflowId, hasFailedChild }) => (hasFailedChild ? workflowId : [])),
    );
    const overtaken = await findOvertaken(this.connection, [...withFailedChild]);
    const steps = open.filter(({ id, redo, hasFailedChild }) => redo || (hasFailedChild && !overtaken.has(id)));
    if (steps.length === 0) return [];
    const retriedAt = await readClock(this.connection);
    return steps.map((step) =>
      this.maybeCompensated.has(step.id)
        ? markStep(step.id, false)
        : markStep(step.id, true, { ...noteOf(step), retriedAt }),
    );
  }

  private readSteps(ids: readonly string[]): Promise<UnsuccessfulStep[]> {
    return this.connection.select((sql) => {
      const any = (condition: string): string => anyChild(sql, childrenOf(sql, 's.workflow_id', 's.id'), condition);
      const hasFailedChild = `${any(IS_FAILURE)} OR ${any(`${IS_OPEN} AND ${hasEnded(sql, 'c.id')}`)}`;
      const columns: Record<keyof UnsuccessfulStep, string> = {
        id: 's.id',
        workflowId: 's.workflow_id',
        state: 's.state',
        redo: 's.redo',
        result: sql.json('s.result'),
        finishedAt: sql.millis('s.finished_at'),
        hasFailedChild: flag(`s.state = 'Waiting' AND s.total > 0 AND (${hasFailedChild})`),
      };
      return `SELECT ${selectList(columns)} FROM ${sql.lookup('workflow_step', 's')}
        WHERE ${sql.among('s.workflow_id', 'id', ids)} AND s.state <> 'Succeeded'`;
    });
  }

  private async checkOwnSteps(steps: readonly UnsuccessfulStep[]): Promise<void> {
    for (const step of steps) if (noteOf(step)?.isCompensated) this.refusals.set(step.workflowId, 'compensated');
    // The histories are read one at a time, since each holds the result of every step and may be large.
    for (const id of new Set(steps.filter(hasUncheckedRedo).map(({ workflowId }) => workflowId))) {
      const history = (await readHistories(this.connection, [id])).get(id)!;
      for (const stepId of maybeCompensatedSteps(history.steps)) this.maybeCompensated.add(stepId);
      const canGoOn = this.steps.get(id)!.some((step) => step.state === 'Failed' && this.beginsAfresh(step));
      if (!canGoOn && !this.refusals.has(id)) this.refusals.set(id, 'maybeCompensated');
    }
  }

  /**
   * Refuses the workflows of failed steps that have a child which cannot be revived, since such a step cannot succeed.
   */
  private async checkChildren(steps: readonly UnsuccessfulStep[]): Promise<void> {
    if (steps.length === 0) return;
    const byId = new Map(steps.map((step) => [step.id, step]));
    const found = await this.connection.select<{ id: string; stepId: string; isGone: 0 | 1 }>((sql) => {
      const isGone = seemsGone(sql, 'c.id');
      const state = `SELECT o.state FROM ${sql.lookup('outcome', 'o')} WHERE o.id = c.id`;
      const firstStep = `SELECT min(w.position) FROM ${sql.lookup('workflow_step', 'w')} WHERE w.workflow_id = c.id`;
      return `SELECT c.id, c.step_id AS "stepId", ${flag(isGone)} AS "isGone"
        FROM ${sql.lookup('workflow_child', 'c')}
        WHERE ${sql.among('c.workflow_id', 'id', [...new Set(steps.map(({ workflowId }) => workflowId))])}
          AND c.state <> 'Succeeded' AND (${isGone} OR ((${firstStep}) IS NOT NULL AND (${state}) <> 'Succeeded'))`;
    });
    const children = found.filter(({ stepId }) => byId.has(stepId));
    await this.read(children.flatMap(({ id, isGone }) => (isGone ? [] : id)));
    for (const { id, stepId, isGone } of children) {
      const step = byId.get(stepId)!;
      const refusal = isGone ? noteOf(step)?.hasWorkflowChildren && 'childRemoved' : this.refusals.get(id);
      if (refusal) this.refusals.set(step.workflowId, refusal === 'childRemoved' ? refusal : 'childCompensated');
    }
  }
}

import type { SkipCode } from '../contracts/workflows';
import { seemsGone } from '../storage/attachments';
import { readClock } from '../storage/clock';
import type { Connection } from '../storage/connection';
import { hasEnded } from '../storage/locks';
import { flag, selectList } from '../storage/sql';
import type { Write } from '../storage/writes';
import { slices } from '../support/batch-queue';
import { anyChild, childrenOf, IS_FAILURE, IS_OPEN } from './child-rows';
import { doubtfulSteps, isUnchecked, markStep, noteOf } from './failure-notes';
import { findOvertaken } from './overtaken';
import { readHistories, type StepRecord } from './records';

const BATCH = 1000;

/** A step that has not succeeded. */
interface OpenStep extends Pick<StepRecord, 'id' | 'workflowId' | 'state' | 'redo' | 'result' | 'finishedAt'> {
  /** For a step that waits: whether a child has ended without success, which the function has yet to hear. */
  readonly hasLostChild: 0 | 1;
}

/** Whether Failed or Cancelled workflows can resume without repeating committed work. Any other message always can. */
export class Resumption {
  private readonly refusals = new Map<string, SkipCode>();
  /** By workflow, for each that has been read. */
  private readonly steps = new Map<string, OpenStep[]>();
  private readonly doubtful = new Set<string>();

  constructor(private readonly connection: Connection) {}

  /** Reads these messages, and the child workflows that their retry would revive, to any depth. */
  async read(ids: Iterable<string>): Promise<void> {
    const unread = [...new Set(ids)].filter((id) => !this.steps.has(id));
    for (const id of unread) this.steps.set(id, []);
    for (const batch of slices(unread, BATCH)) {
      const steps = await this.readSteps(batch);
      for (const step of steps) this.steps.get(step.workflowId)?.push(step);
      await this.judgeOwnSteps(steps);
      await this.judgeChildren(steps.filter((step) => step.state === 'Failed' && this.beginsAfresh(step)));
    }
  }

  refusalOf(id: string): SkipCode | undefined {
    return this.refusals.get(id);
  }

  /** Whether a retry of its workflow, which must have been read, undoes the way in which the step has ended. */
  beginsAfresh({ id, redo }: Pick<StepRecord, 'id' | 'redo'>): boolean {
    return redo && !this.doubtful.has(id);
  }

  /** What must commit with the retry of these messages. Their next run then revives their children. */
  async writesFor(ids: readonly string[]): Promise<Write[]> {
    const open = ids.flatMap((id) => this.steps.get(id)!);
    const withLostChild = new Set(open.flatMap(({ workflowId, hasLostChild }) => (hasLostChild ? workflowId : [])));
    const overtaken = await findOvertaken(this.connection, [...withLostChild]);
    const steps = open.filter(({ id, redo, hasLostChild }) => redo || (hasLostChild && !overtaken.has(id)));
    if (steps.length === 0) return [];
    const retriedAt = await readClock(this.connection);
    return steps.map((step) =>
      this.doubtful.has(step.id) ? markStep(step.id, false) : markStep(step.id, true, { ...noteOf(step), retriedAt }),
    );
  }

  private readSteps(ids: readonly string[]): Promise<OpenStep[]> {
    return this.connection.select((sql) => {
      const any = (condition: string): string => anyChild(sql, childrenOf(sql, 's.workflow_id', 's.id'), condition);
      const hasLostChild = `${any(IS_FAILURE)} OR ${any(`${IS_OPEN} AND ${hasEnded(sql, 'c.id')}`)}`;
      const columns: Record<keyof OpenStep, string> = {
        id: 's.id',
        workflowId: 's.workflow_id',
        state: 's.state',
        redo: 's.redo',
        result: sql.json('s.result'),
        finishedAt: sql.millis('s.finished_at'),
        hasLostChild: flag(`s.state = 'Waiting' AND s.total > 0 AND (${hasLostChild})`),
      };
      return `SELECT ${selectList(columns)} FROM ${sql.lookup('workflow_step', 's')}
        WHERE ${sql.among('s.workflow_id', 'id', ids)} AND s.state <> 'Succeeded'`;
    });
  }

  private async judgeOwnSteps(steps: readonly OpenStep[]): Promise<void> {
    for (const step of steps) if (noteOf(step)?.isCompensated) this.refusals.set(step.workflowId, 'compensated');
    // One at a time, since a history holds the result of every step.
    for (const id of new Set(steps.filter(isUnchecked).map(({ workflowId }) => workflowId))) {
      const history = (await readHistories(this.connection, [id])).get(id)!;
      for (const stepId of doubtfulSteps(history.steps)) this.doubtful.add(stepId);
      const canGoOn = this.steps.get(id)!.some((step) => step.state === 'Failed' && this.beginsAfresh(step));
      if (!canGoOn && !this.refusals.has(id)) this.refusals.set(id, 'maybeCompensated');
    }
  }

  /** A step that has failed can succeed only if each of its children can be revived. */
  private async judgeChildren(steps: readonly OpenStep[]): Promise<void> {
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

import { NIL } from 'uuid';
import { cancelWaiting } from '../lifecycle/cancel';
import type { Change } from '../lifecycle/change';
import type { FinalState } from '../contracts/message';
import { applyChanges } from '../storage/apply-changes';
import { eraseIfGone, seemsGone } from '../storage/attachments';
import type { Connection, Connections } from '../storage/connection';
import {
  cancelRequested,
  hasEnded,
  isWaiting,
  lockFinished,
  lockUnfinished,
  type CancelRequested,
} from '../storage/locks';
import { CANCEL_NOTIFICATION, type Notification } from '../storage/notifications';
import { RemovalOrder } from '../storage/removal-order';
import { flag, selectList, type Sql } from '../storage/sql';
import { writeRows } from '../storage/write-rows';
import { remove, update } from '../storage/writes';
import { slices } from '../support/batch-queue';
import { readCheckRequests } from './check-requests';
import { anyChild, childEnded, childrenOf, childrenOfStep, IS_FAILURE, IS_OPEN, type StepRef } from './child-rows';
import { lockIdle, wake } from './wake';

const BATCH = 1000;

/** A step that waits for children, with the state of those children and of its workflow. */
interface WatchedStep extends StepRef {
  readonly failFast: boolean;
  /** Whether its failed children are about to be revived, in which case they are no reason to cancel the others. */
  readonly redo: boolean;
  readonly hasOpen: 0 | 1;
  readonly hasFailure: 0 | 1;
  /** Whether a child has ended while its row in `workflow_child` still says Open. Only a repair reads this. */
  readonly hasUnrecorded: 0 | 1;
  readonly isParentGone: 0 | 1;
  /** Null while the workflow is unfinished, and once it is deleted. A lock confirms it before anything is done. */
  readonly parentState: FinalState | null;
}

function cancelsChildren({ isParentGone, parentState, failFast, hasFailure, redo }: WatchedStep): boolean {
  return isParentGone === 1 || parentState === 'Cancelled' || (failFast && hasFailure === 1 && !redo);
}

/**
 * Checks steps that wait for children, and does what their state calls for. It wakes a workflow whose children have all
 * ended. It cancels the children of a workflow that is cancelled or deleted, and those of a fail-fast step in which one has
 * failed. It goes by the tables alone, so any worker can check any step at any time, and a needless check does no harm.
 */
export class ChildWatch {
  private readonly autocommit: Connection;
  /** The id of the last request that the pass under way has read. */
  private lastRequest: string = NIL;
  /** Whether that pass has cancelled a child, which may be a workflow and have children of its own to cancel. */
  private hasCancelled = false;

  constructor(
    private readonly connections: Connections,
    private readonly announce: (notifications: Notification[]) => void,
  ) {
    this.autocommit = connections.in('autocommit');
  }

  /**
   * Checks these steps, at a cost that does not depend on how many children they have. Resolves with the ids of those that
   * must be checked again, because their workflow was running or locked.
   */
  async check(stepIds: readonly string[]): Promise<string[]> {
    const postponed: string[] = [];
    for (const ids of slices(stepIds, BATCH)) {
      const steps = await this.readSteps((sql) => sql.among('s.id', 'id', ids), false);
      postponed.push(...(await this.actOn(steps)));
    }
    return postponed;
  }

  /** Serves the next page of requests, and deletes those that are done. Resolves with whether to go on at once. */
  async serveRequests(): Promise<boolean> {
    const requests = await readCheckRequests(this.autocommit, this.lastRequest, BATCH);
    const childIds = requests.flatMap(({ childId }) => childId ?? []);
    const isMeant = (sql: Sql): string =>
      `FROM ${sql.lookup('workflow_child', 'c')} WHERE ${sql.among('c.id', 'id', childIds)}`;
    const skipped = childIds.length > 0 ? (await this.recordEnds(isMeant)).skipped : [];
    const postponed = await this.check([...new Set(requests.map(({ stepId }) => stepId))]);
    const unserved = new Set<string | null>([...skipped, ...postponed]);
    const served = requests.filter(({ stepId, childId }) => !unserved.has(stepId) && !unserved.has(childId));
    await writeRows(
      this.autocommit,
      served.map(({ id }) => remove('workflow_check', { id })),
    );

    this.lastRequest = requests[BATCH - 1]?.id ?? NIL;
    if (this.lastRequest !== NIL) return true;
    const { hasCancelled } = this;
    this.hasCancelled = false;
    return hasCancelled;
  }

  /**
   * Checks the next page of all waiting steps, whether or not anyone has asked, and looks at each of their open children.
   * Resolves with the id after which the next page begins, if there is one.
   */
  async repair(after: string): Promise<string | undefined> {
    const steps = await this.readSteps((sql) => `s.id > ${sql.value('id', after)}`, true);
    await this.actOn(steps);
    return steps[BATCH - 1]?.id;
  }

  private readSteps(isMeant: (sql: Sql) => string, isRepair: boolean): Promise<WatchedStep[]> {
    return this.autocommit.select((sql) => {
      const any = (condition: string): string =>
        flag(anyChild(sql, childrenOf(sql, 's.workflow_id', 's.id'), condition));
      const columns: Record<keyof WatchedStep, string> = {
        id: 's.id',
        workflowId: 's.workflow_id',
        failFast: 's.fail_fast',
        redo: 's.redo',
        hasOpen: any(IS_OPEN),
        hasFailure: any(IS_FAILURE),
        hasUnrecorded: isRepair ? any(`${IS_OPEN} AND ${hasEnded(sql, 'c.id')}`) : '0',
        isParentGone: flag(seemsGone(sql, 's.workflow_id')),
        parentState: `(SELECT o.state FROM ${sql.lookup('outcome', 'o', 'candidates')} WHERE o.id = s.workflow_id)`,
      };
      return `SELECT ${selectList(columns)} FROM ${sql.lookup('workflow_step', 's')}
        WHERE s.watched = '1' AND ${isMeant(sql)} ORDER BY s.id ${sql.first(BATCH)}`;
    });
  }

  /** Resolves with the ids of the steps that must be checked again. */
  private async actOn(steps: readonly WatchedStep[]): Promise<string[]> {
    const incomplete = steps.filter(({ hasOpen }) => hasOpen);
    const complete = steps.filter(({ hasOpen }) => !hasOpen);
    const uncancelled = await this.cancelChildren(incomplete.filter(cancelsChildren));
    const changed: string[] = [];
    for (const step of incomplete.filter((step) => cancelsChildren(step) || step.hasUnrecorded)) {
      if ((await this.recordEnds((sql) => childrenOfStep(sql, step))).hasRecorded) changed.push(step.id);
    }
    const unreleased = complete.length > 0 ? await this.release(complete) : [];
    return [...uncancelled, ...unreleased, ...(await this.check(changed))];
  }

  /**
   * Cancels the open children of these steps, and resolves with the steps that it had to leave. The steps are taken
   * together, since the children of several may share an ordering key, and must then be cancelled from its back.
   */
  private async cancelChildren(steps: readonly WatchedStep[]): Promise<string[]> {
    const left: string[] = [];
    const isRequested = new Map<string, 0 | 1>();
    for (const step of steps) {
      const open = await this.autocommit.select<{ id: string } & CancelRequested>(
        (sql) => `SELECT t.id, ${selectList(cancelRequested(sql))}
          FROM (SELECT c.id ${childrenOfStep(sql, step)} AND c.state = 'Open') t`,
      );
      if (step.parentState === 'Cancelled' && !(await this.markForRedo(step))) left.push(step.id);
      else for (const { id, cancelRequested } of open) isRequested.set(id, cancelRequested);
    }
    const ids = [...isRequested.keys()];
    for (const rows of slices(ids.length > BATCH ? await new RemovalOrder(this.autocommit).sort(ids) : ids, BATCH)) {
      const hasAsked = await this.connections.transaction(async (connection) => {
        const waiting = await lockUnfinished(connection, (sql) => ({ rows, where: isWaiting(sql), ifLocked: 'skip' }));
        const ended = new Set(waiting.map(({ id }) => id));
        const requests = rows.flatMap((id): Change[] =>
          ended.has(id) || isRequested.get(id) ? [] : [{ kind: 'requestCancel', id }],
        );
        await applyChanges(connection, [...waiting.flatMap(cancelWaiting), ...requests]);
        this.hasCancelled ||= waiting.length > 0;
        return requests.length > 0;
      });
      if (hasAsked) this.announce([CANCEL_NOTIFICATION]);
    }
    return left;
  }

  /**
   * Marks the step of a cancelled workflow, so that a retry of the workflow revives the children that are about to be
   * cancelled. Resolves with false if the workflow is being retried just now, or has been. Its children must then go on.
   */
  private markForRedo({ id, workflowId }: WatchedStep): Promise<boolean> {
    return this.connections.transaction(async (connection) => {
      const [parent] = await lockFinished(connection, () => ({ rows: [workflowId], ifLocked: 'skip' }));
      if (parent) await writeRows(connection, [update('workflow_step', { id, redo: true })]);
      return parent !== undefined;
    });
  }

  /**
   * Copies to `workflow_child` the ends of those of some children that were cancelled or deleted. `children` gives their
   * FROM and WHERE, as `c`. `skipped` lists the children that have ended but were locked.
   */
  private async recordEnds(children: (sql: Sql) => string): Promise<{ hasRecorded: boolean; skipped: string[] }> {
    const ended = await this.autocommit.select<{ id: string; isGone: 0 | 1 }>(
      (sql) => `SELECT c.id, ${flag(seemsGone(sql, 'c.id'))} AS "isGone" ${children(sql)}
        AND c.state = 'Open' AND ${hasEnded(sql, 'c.id', 'candidates')}`,
    );
    const recorded = new Set<string>();
    for (const batch of slices(ended, BATCH)) for (const id of await this.recordBatch(batch)) recorded.add(id);
    return { hasRecorded: recorded.size > 0, skipped: ended.flatMap(({ id }) => (recorded.has(id) ? [] : id)) };
  }

  /** Resolves with the ids of the children whose end it has recorded. */
  private recordBatch(children: readonly { id: string; isGone: 0 | 1 }[]): Promise<string[]> {
    return this.connections.transaction(async (connection) => {
      // The outcomes are locked, or the old end of a child that an operator is retrying would be recorded as its new end.
      const finished = await lockFinished<{ name: string | null; message: string }>(connection, () => ({
        rows: children.map(({ id }) => id),
        columns: { name: 't.error_name', message: 't.error_message' },
        ifLocked: 'skip',
      }));
      const finishedIds = new Set(finished.map(({ id }) => id));
      const deleted = children.flatMap(({ id, isGone }) => (isGone && !finishedIds.has(id) ? id : []));
      await writeRows(connection, [
        ...finished.map(({ id, state, name, message }) =>
          childEnded(id, state, null, name === null ? null : { name, message }),
        ),
        ...deleted.map((id) =>
          childEnded(id, 'Cancelled', null, { name: 'DeletedError', message: `The child ${id} was deleted.` }),
        ),
      ]);
      return [...finishedIds, ...deleted];
    });
  }

  /**
   * Wakes the workflows of steps whose children have all ended, and stops watching those steps. A workflow that is running
   * may be about to wait for the step without having seen its last child, so its step stays watched. Resolves with the ids
   * of such steps.
   */
  private async release(steps: readonly WatchedStep[]): Promise<string[]> {
    const workflowsOf = (some: readonly WatchedStep[]): string[] => some.map(({ workflowId }) => workflowId);
    const deleted = workflowsOf(steps.filter(({ isParentGone }) => isParentGone));
    const ended = workflowsOf(steps.filter(({ parentState }) => parentState !== null));
    const { streams, cannotRun } = await this.connections.transaction(async (connection) => {
      const idle = await lockIdle(connection, workflowsOf(steps));
      const finished =
        ended.length > 0 ? await lockFinished(connection, () => ({ rows: ended, ifLocked: 'skip' })) : [];
      const cannotRun = new Set([...deleted, ...[...idle, ...finished].map(({ id }) => id)]);
      const writes = steps.flatMap(({ id, workflowId }) =>
        cannotRun.has(workflowId) ? update('workflow_step', { id, watched: false }) : [],
      );
      await applyChanges(connection, idle.flatMap(wake), { writes });
      return { streams: idle.map(({ stream }) => stream), cannotRun };
    });
    this.announce([...new Set(streams)]);
    if (deleted.length > 0) await eraseIfGone(this.autocommit, deleted);
    return steps.flatMap(({ id, workflowId }) => (cannotRun.has(workflowId) ? [] : id));
  }
}

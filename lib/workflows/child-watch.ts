import { NIL } from 'uuid';
import { cancelWaiting } from '../lifecycle/cancel';
import type { Change } from '../lifecycle/change';
import type { FinalState } from '../lifecycle/message';
import { eraseIfGone, seemsGone } from '../storage/attachments';
import { slices } from '../storage/batches';
import type { Connection, Connections } from '../storage/dialect';
import {
  cancelRequested,
  hasEnded,
  isWaiting,
  lockFinished,
  lockUnfinished,
  type CancelRequested,
} from '../storage/locks';
import { RemovalOrder } from '../storage/removal-order';
import { flag, selectList, type Sql } from '../storage/sql';
import { CANCEL_NOTIFICATION, type Notification } from '../storage/store';
import { applyChanges, update, writeRows } from '../storage/writer';
import { anyChild, childEnded, childrenOf, childrenOfStep, IS_FAILURE, IS_OPEN, type StepRef } from './child-rows';
import { lockResting, wake } from './wake';

const BATCH = 1000;

/** A step that waits for children. */
interface Watched extends StepRef {
  readonly failFast: boolean;
  /** Whether its failed children are to be revived, so that they are no reason to cancel the others. */
  readonly redo: boolean;
  readonly hasOpen: 0 | 1;
  readonly hasFailure: 0 | 1;
  /** Whether a child has ended in a way that wrote nothing here: by a cancel or a deletion. */
  readonly hasUnrecorded: 0 | 1;
  readonly isParentGone: 0 | 1;
  /** Null while the workflow is unfinished, and once it is deleted. */
  readonly parentState: FinalState | null;
}

function cancelsChildren({ isParentGone, parentState, failFast, hasFailure, redo }: Watched): boolean {
  return isParentGone === 1 || parentState === 'Cancelled' || (failFast && hasFailure === 1 && !redo);
}

/** Acts on the ends of children and of their parents. It goes by the tables alone, so any worker can, at any time. */
export class ChildWatch {
  /** Whether the last sweep from the start found no step that waits for children. */
  isQuiet = false;
  private readonly autocommit: Connection;

  constructor(
    private readonly connections: Connections,
    private readonly announce: (notifications: Notification[]) => void,
  ) {
    this.autocommit = connections.in('autocommit');
  }

  /** Sees to these steps. It costs the same however many children they have. */
  async check(stepIds: readonly string[]): Promise<void> {
    for (const ids of slices(stepIds, BATCH))
      await this.tend(await this.read((sql) => sql.among('s.id', 'id', ids), false));
  }

  /** Sees to the next steps after an id, and looks at each of their open children. Resolves with the last, if more follow. */
  async sweep(after: string): Promise<string | undefined> {
    const steps = await this.read((sql) => `s.id > ${sql.value('id', after)}`, true);
    this.isQuiet = after === NIL && steps.length === 0;
    await this.tend(steps);
    return steps[BATCH - 1]?.id;
  }

  private read(isMeant: (sql: Sql) => string, isThorough: boolean): Promise<Watched[]> {
    return this.autocommit.select((sql) => {
      const any = (condition: string): string =>
        flag(anyChild(sql, childrenOf(sql, 's.workflow_id', 's.id'), condition));
      const columns: Record<keyof Watched, string> = {
        ...{ id: 's.id', workflowId: 's.workflow_id', failFast: 's.fail_fast', redo: 's.redo' },
        hasOpen: any(IS_OPEN),
        hasFailure: any(IS_FAILURE),
        hasUnrecorded: isThorough ? any(`${IS_OPEN} AND ${hasEnded(sql, 'c.id')}`) : '0',
        isParentGone: flag(seemsGone(sql, 's.workflow_id')),
        parentState: `(SELECT o.state FROM ${sql.lookup('outcome', 'o', 'unlocked')} WHERE o.id = s.workflow_id)`,
      };
      return `SELECT ${selectList(columns)} FROM ${sql.lookup('workflow_step', 's', 'committed')}
        WHERE s.watched = '1' AND ${isMeant(sql)} ORDER BY s.id ${sql.first(BATCH)}`;
    });
  }

  private async tend(steps: readonly Watched[]): Promise<void> {
    const changed: string[] = [];
    const incomplete = steps.filter(({ hasOpen }) => hasOpen);
    await this.cancelChildren(incomplete.filter(cancelsChildren));
    for (const step of incomplete)
      if ((cancelsChildren(step) || step.hasUnrecorded) && (await this.recordEnds(step))) changed.push(step.id);
    const complete = steps.filter(({ hasOpen }) => !hasOpen);
    if (complete.length > 0) await this.release(complete);
    if (changed.length > 0) await this.check(changed);
  }

  /** The steps are taken together, since the children of several may share an ordering key. */
  private async cancelChildren(steps: readonly Watched[]): Promise<void> {
    const isRequested = new Map<string, 0 | 1>();
    for (const step of steps) {
      const open = await this.autocommit.select<{ id: string } & CancelRequested>(
        (sql) => `SELECT t.id, ${selectList(cancelRequested(sql))}
          FROM (SELECT c.id ${childrenOfStep(sql, step)} AND c.state = 'Open') t`,
      );
      if (step.parentState === 'Cancelled' && !(await this.markForRedo(step))) continue;
      for (const { id, cancelRequested } of open) isRequested.set(id, cancelRequested);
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
        return requests.length > 0;
      });
      if (hasAsked) this.announce([CANCEL_NOTIFICATION]);
    }
  }

  /** If an operator retries the cancelled workflow, these children are revived. Resolves with false if one has already. */
  private markForRedo({ id, workflowId }: Watched): Promise<boolean> {
    return this.connections.transaction(async (connection) => {
      const [parent] = await lockFinished(connection, () => ({ rows: [workflowId], ifLocked: 'skip' }));
      if (parent) await writeRows(connection, [update('workflow_step', { id, redo: true })]);
      return parent !== undefined;
    });
  }

  /** Resolves with whether there were any. */
  private async recordEnds(step: StepRef): Promise<boolean> {
    const ended = await this.autocommit.select<{ id: string; isGone: 0 | 1 }>(
      (sql) => `SELECT c.id, ${flag(seemsGone(sql, 'c.id'))} AS "isGone" ${childrenOfStep(sql, step)}
        AND c.state = 'Open' AND ${hasEnded(sql, 'c.id')}`,
    );
    let hasRecorded = false;
    for (const batch of slices(ended, BATCH)) {
      await this.connections.transaction(async (connection) => {
        // Without the lock, the old end of a child that an operator retries just now would be recorded as its new one.
        const finished = await lockFinished<{ name: string | null; message: string }>(connection, () => ({
          rows: batch.map(({ id }) => id),
          columns: { name: 't.error_name', message: 't.error_message' },
          ifLocked: 'skip',
        }));
        const writes = finished.map(({ id, state, name, message }) =>
          childEnded(id, state, null, name === null ? null : { name, message }),
        );
        for (const { id, isGone } of batch) {
          if (!isGone || finished.some((message) => message.id === id)) continue;
          writes.push(
            childEnded(id, 'Cancelled', null, { name: 'DeletedError', message: `The child ${id} was deleted.` }),
          );
        }
        await writeRows(connection, writes);
        hasRecorded ||= writes.length > 0;
      });
    }
    return hasRecorded;
  }

  /** Wakes the workflows of steps whose children have all ended. Only while its workflow cannot run is a step let go. */
  private async release(steps: readonly Watched[]): Promise<void> {
    const idsOf = (some: readonly Watched[]): string[] => some.map(({ workflowId }) => workflowId);
    const deleted = idsOf(steps.filter(({ isParentGone }) => isParentGone));
    const ended = idsOf(steps.filter(({ parentState }) => parentState !== null));
    const streams = await this.connections.transaction(async (connection) => {
      const resting = await lockResting(connection, idsOf(steps));
      const finished =
        ended.length > 0 ? await lockFinished(connection, () => ({ rows: ended, ifLocked: 'skip' })) : [];
      const still = new Set([...deleted, ...[...resting, ...finished].map(({ id }) => id)]);
      const writes = steps.flatMap(({ id, workflowId }) =>
        still.has(workflowId) ? update('workflow_step', { id, watched: false }) : [],
      );
      await applyChanges(connection, resting.flatMap(wake), [], writes);
      return resting.map(({ stream }) => stream);
    });
    this.announce([...new Set(streams)]);
    if (deleted.length > 0) await eraseIfGone(this.autocommit, deleted);
  }
}

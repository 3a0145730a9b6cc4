import { NIL } from 'uuid';
import type { ErrorInfo } from '../contracts/error-info';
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
import { flag, selectList, type Sql } from '../storage/sql';
import { CANCEL_SIGNAL, type Signal } from '../storage/store';
import { applyChanges, update, writeRows } from '../storage/writer';
import { anyChild, childEnded, childrenOf, childrenOfStep, IS_FAILURE, IS_OPEN, type StepRef } from './child-rows';
import { lockResting, wake } from './wake';

const BATCH = 1000;

/** A step that waits for children. */
interface Watched extends StepRef {
  readonly failFast: boolean;
  readonly hasOpen: 0 | 1;
  readonly hasFailure: 0 | 1;
  /** Whether a child has ended in a way that wrote nothing here: by a cancel or a deletion. */
  readonly hasUnrecorded: 0 | 1;
  readonly isParentGone: 0 | 1;
  /** Null while the workflow is unfinished, and once it is deleted. */
  readonly parentState: FinalState | null;
}

/** Acts on the ends of children and of their parents. It goes by the tables alone, so any worker can, at any time. */
export class ChildWatch {
  /** Whether the last sweep from the start found no step that waits for children. */
  isQuiet = false;
  private readonly autocommit: Connection;

  constructor(
    private readonly connections: Connections,
    private readonly announce: (signals: Signal[]) => void,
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
        ...{ id: 's.id', workflowId: 's.workflow_id', failFast: 's.fail_fast' },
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
    for (const step of steps.filter(({ hasOpen }) => hasOpen)) {
      const isAbandoned = step.isParentGone || step.parentState === 'Cancelled';
      const cancels = isAbandoned || (step.failFast && step.hasFailure);
      if (cancels) await this.cancelChildren(step);
      if ((cancels || step.hasUnrecorded) && (await this.recordEnds(step))) changed.push(step.id);
    }
    const complete = steps.filter(({ hasOpen }) => !hasOpen);
    if (complete.length > 0) await this.release(complete);
    if (changed.length > 0) await this.check(changed);
  }

  private async cancelChildren(step: Watched): Promise<void> {
    const open = await this.autocommit.select<{ id: string } & CancelRequested>(
      (sql) => `SELECT t.id, ${selectList(cancelRequested(sql))}
        FROM (SELECT c.id ${childrenOfStep(sql, step)} AND c.state = 'Open') t`,
    );
    if (step.parentState === 'Cancelled' && !(await this.markForRedo(step))) return;
    for (const batch of slices(open, BATCH)) {
      const hasAsked = await this.connections.transaction(async (connection) => {
        const rows = batch.map(({ id }) => id);
        const waiting = await lockUnfinished(connection, (sql) => ({ rows, where: isWaiting(sql), ifLocked: 'skip' }));
        const ended = new Set(waiting.map(({ id }) => id));
        const requests = batch.flatMap(({ id, cancelRequested }): Change[] =>
          ended.has(id) || cancelRequested ? [] : [{ kind: 'requestCancel', id }],
        );
        await applyChanges(connection, [...waiting.flatMap(cancelWaiting), ...requests]);
        return requests.length > 0;
      });
      if (hasAsked) this.announce([CANCEL_SIGNAL]);
    }
  }

  /** If an operator retries the cancelled workflow, it gets new children. Resolves with false if one has already. */
  private markForRedo({ id, workflowId }: Watched): Promise<boolean> {
    return this.connections.transaction(async (connection) => {
      const [parent] = await lockFinished(connection, () => ({ rows: [workflowId], ifLocked: 'skip' }));
      if (parent) await writeRows(connection, [update('workflow_step', { id, redo: true })]);
      return parent !== undefined;
    });
  }

  /** Resolves with whether there were any. */
  private async recordEnds(step: StepRef): Promise<boolean> {
    const ended = await this.autocommit.select<{
      id: string;
      state: FinalState | null;
      name: string | null;
      message: string;
    }>(
      (sql) => `SELECT e.id, f.state, f.error_name AS name, f.error_message AS message
        FROM (SELECT c.id ${childrenOfStep(sql, step)} AND c.state = 'Open' AND ${hasEnded(sql, 'c.id')}) e
        LEFT JOIN ${sql.lookup('outcome', 'f', 'committed')} ON f.id = e.id`,
    );
    const writes = ended.map(({ id, state, name, message }) => {
      const deleted: ErrorInfo = { name: 'DeletedError', message: `The child ${id} was deleted.` };
      return childEnded(
        id,
        state ?? 'Cancelled',
        null,
        state === null ? deleted : name === null ? null : { name, message },
      );
    });
    for (const batch of slices(writes, BATCH))
      await this.connections.transaction((connection) => writeRows(connection, batch));
    return ended.length > 0;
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

import { applyChanges } from '../storage/apply-changes';
import type { Connections } from '../storage/connection';
import { hasEnded } from '../storage/locks';
import { flag } from '../storage/sql';
import { update } from '../storage/writes';
import { lockIdle, wake } from './wake';

const BATCH = 500;

interface UnseenSignal {
  readonly id: string;
  readonly workflowId: string;
  readonly name: string;
  readonly hasEnded: 0 | 1;
}

/**
 * Wakes the workflows that wait for a signal which has come. Resolves with whether it found any unseen signals.
 *
 * A run that begins after a signal's commit finds the signal by itself. So a signal is marked as seen once its workflow
 * has been found idle or ended. The signal of a running workflow stays unseen, since that run may have missed it.
 */
export async function deliverSignals(
  connections: Connections,
  announce: (streams: string[]) => void,
): Promise<boolean> {
  let hasFound = false;
  for (let seen = BATCH; seen === BATCH;) {
    const unseen = await connections.in('autocommit').select<UnseenSignal>(
      (sql) => `SELECT g.id, g.workflow_id AS "workflowId", g.name,
          ${flag(hasEnded(sql, 'g.workflow_id'))} AS "hasEnded"
        FROM ${sql.scan('workflow_signal', 'g', 'background')}
        WHERE g.seen = '0' AND (SELECT p.token FROM ${sql.lookup('pending', 'p', 'candidates')} WHERE p.id = g.workflow_id) IS NULL
        ORDER BY g.position ${sql.first(BATCH)}`,
    );
    if (unseen.length === 0) break;
    hasFound = true;
    const done = await connections.transaction(async (connection) => {
      const locked = await connection.lock<{ id: string }>(() => ({
        table: 'workflow_signal',
        rows: unseen.map(({ id }) => id),
        columns: { id: 't.id' },
        ifLocked: 'skip',
      }));
      const idle = await lockIdle(
        connection,
        unseen.map(({ workflowId }) => workflowId),
      );
      const lockedIds = new Set(locked.map(({ id }) => id));
      const idleIds = new Set(idle.map(({ id }) => id));
      const waits = await connection.select<{ workflowId: string; awaits: string }>(
        (sql) => `SELECT s.workflow_id AS "workflowId", s.awaits FROM ${sql.lookup('workflow_step', 's')}
          WHERE ${sql.among('s.workflow_id', 'id', [...idleIds])} AND s.state = 'Waiting' AND s.kind = 'waitFor'`,
      );
      const sent = new Set(unseen.map(({ workflowId, name }) => workflowId + name));
      const awaited = new Set(
        waits.flatMap(({ workflowId, awaits }) => (sent.has(workflowId + awaits) ? workflowId : [])),
      );
      const woken = idle.filter(({ id }) => awaited.has(id));
      const nowSeen = unseen.filter(
        ({ id, workflowId, hasEnded }) => lockedIds.has(id) && (hasEnded || idleIds.has(workflowId)),
      );
      await applyChanges(connection, woken.flatMap(wake), {
        writes: nowSeen.map(({ id }) => update('workflow_signal', { id, seen: true })),
      });
      return { count: nowSeen.length, streams: woken.map(({ stream }) => stream) };
    });
    announce([...new Set(done.streams)]);
    seen = done.count;
  }
  return hasFound;
}

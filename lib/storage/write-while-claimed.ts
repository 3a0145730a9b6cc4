import type { Change } from '../lifecycle/change';
import { applyChanges, type Accompanying } from './apply-changes';
import type { Connection } from './connection';
import type { ClaimRef } from './records';

/** What a run stores before it is settled, such as its progress or a workflow's step. */
export interface FencedWrite extends Accompanying {
  readonly claim: ClaimRef;
  readonly changes?: readonly Change[];
}

/**
 * Applies each write whose claim still holds, and resolves with which did. It must be called in a transaction. The
 * pending row stays locked until the commit, so a worker that has lost its claim changes nothing.
 */
export async function writeWhileClaimed(connection: Connection, all: readonly FencedWrite[]): Promise<boolean[]> {
  const locked = await connection.lock<ClaimRef>((sql) => ({
    table: 'pending',
    rows: [...new Set(all.map(({ claim }) => claim.id))],
    where: sql.among('t.token', 'id', [...new Set(all.map(({ claim }) => claim.token))]),
    columns: { id: 't.id', token: 't.token' },
    ifLocked: 'wait',
  }));
  const tokens = new Map(locked.map(({ id, token }) => [id, token]));
  const isHeld = all.map(({ claim }) => tokens.get(claim.id) === claim.token);
  const held = all.filter((_, index) => isHeld[index]);
  const changes = held.flatMap(({ changes = [] }) => changes);
  await applyChanges(connection, changes, {
    messages: held.flatMap(({ messages = [] }) => messages),
    writes: held.flatMap(({ writes = [] }) => writes),
  });
  return isHeld;
}

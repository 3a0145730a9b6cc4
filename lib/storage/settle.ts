// The two ways to end a claim. Both match the claim's token, so a worker that has lost its claim changes nothing.
import type { Change } from '../lifecycle/change';
import { settle } from '../lifecycle/settle';
import { applyChanges } from './apply-changes';
import type { Connection } from './connection';
import { cancelRequested, lockUnfinished, type CancelRequested } from './locks';
import type { ClaimRef, NewMessage, Settlement, SettleResult } from './records';
import type { Write } from './writes';

/** Writes plain successes, in one native statement. */
export async function acknowledge(connection: Connection, claims: readonly ClaimRef[]): Promise<SettleResult[]> {
  const results = new Array<SettleResult>(claims.length).fill('Succeeded');
  for (const index of await connection.acknowledge(claims)) results[index] = 'lost';
  return results;
}

/** Writes settlements of any kind. It must be called in a transaction. One lock and one write serve the whole batch. */
export async function applySettlements(
  connection: Connection,
  settlements: readonly Settlement[],
): Promise<SettleResult[]> {
  const tokens = [...new Set(settlements.map(({ token }) => token))];
  const locked = await lockUnfinished<CancelRequested>(connection, (sql) => ({
    rows: settlements.map(({ id }) => id),
    where: sql.among('t.token', 'id', tokens),
    columns: cancelRequested(sql),
    ifLocked: 'wait',
  }));
  const unsettled = new Map(locked.map((message) => [message.id, message]));
  const changes: Change[] = [];
  const messages: NewMessage[] = [];
  const writes: Write[] = [];
  const results = settlements.map((settlement): SettleResult => {
    const message = unsettled.get(settlement.id);
    if (message?.token !== settlement.token) return 'lost';
    unsettled.delete(message.id);
    const decided = settle(message, settlement, message.cancelRequested === 1);
    changes.push(...decided.changes);
    // A cancel has overruled the settlement, so what was to follow from the settlement is dropped.
    if (decided.state !== settlement.state) return decided.state;
    if (settlement.followUp) messages.push(settlement.followUp);
    if (settlement.writes) writes.push(...settlement.writes);
    return decided.state;
  });
  await applyChanges(connection, changes, { messages, writes });
  return results;
}

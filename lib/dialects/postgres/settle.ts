import { isPlainSuccess, type Settlement, type SettleResult } from '../../storage/records';
import { uuidArray } from './arrays';
import type { Database, Query } from './database';
import { toStatements, writeMessages } from './enqueue';

/** One statement, and one more if there are follow-ups. `hold` is given when a handler's transaction surrounds them. */
export async function applySettlements(
  db: Database,
  query: Query,
  settlements: readonly Settlement[],
  hold: number | null,
): Promise<SettleResult[]> {
  if (settlements.every(isPlainSuccess)) return acknowledge(db, query, settlements, hold);
  const [row] = await query<{ results: SettleResult[] }>(`SELECT ${db.schema}.settle($1, $2) AS results`, [
    JSON.stringify(settlements.map(({ followUp, ...settlement }) => settlement)),
    hold,
  ]);
  const { results } = row!;
  const followUps = settlements.flatMap(({ followUp, state }, i) => (followUp && results[i] === state ? followUp : []));
  await writeMessages(db, query, toStatements(followUps));
  return results;
}

async function acknowledge(
  db: Database,
  query: Query,
  settlements: readonly Settlement[],
  hold: number | null,
): Promise<SettleResult[]> {
  const [row] = await query<{ lost: number[] }>(`SELECT ${db.schema}.acknowledge($1, $2, $3) AS lost`, [
    uuidArray(settlements.map(({ id }) => id)),
    uuidArray(settlements.map(({ token }) => token)),
    hold,
  ]);
  const results = new Array<SettleResult>(settlements.length).fill('Succeeded');
  for (const position of row!.lost) results[position] = 'lost';
  return results;
}
